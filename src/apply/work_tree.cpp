#include "apply/work_tree.h"

#include <fmt/format.h>
#include <unistd.h>

#include <ranges>
#include <set>

#include "base/encoding.h"
#include "base/first_few.h"
#include "os/fs/draft.h"
#include "os/fs/optional_file.h"
#include "os/process/interrupt.h"
#include "store/privacy.h"

namespace mlbuild::apply {
namespace {

/// A file that is replaced keeps its permissions, and a new one is no more readable than its stored copy.
void write_draft(const FileChange& change, const std::string& copy, const std::string& draft,
                 const StoreLayout& layout) {
  const bool is_program = change.after.kind == Content::Kind::Executable;
  const mode_t readers = is_owners_alone(layout.source(change.after.digest)) ? S_IRWXU : ACCESSPERMS;
  if (!copy_checked(copy, draft, change.after.digest, readers & (is_program ? ACCESSPERMS : DEFFILEMODE))) {
    throw failure("the copy of " + shown_path(change.path) + " changed while it was read");
  }
  if (change.before.is_file()) {
    const mode_t mode = status_of(change.path).mode & ACCESSPERMS;
    const mode_t plain = mode & DEFFILEMODE;
    const mode_t executable = plain | S_IXUSR | ((mode & (S_IRGRP | S_IROTH)) >> 2);
    chmod(draft.c_str(), change.before.kind == change.after.kind ? mode : is_program ? executable : plain);
  }
}

/// A folder that still holds something of the user's stays.
void clear_place(const FileChange& change) {
  if (change.before.is_folder()) {
    if (names_of(list_folder(change.path)) == Strings{"__pycache__"}) {
      remove_tree(change.path + "/__pycache__");
    }
    rmdir(change.path.c_str());
  } else if (unlink(change.path.c_str()) != 0) {
    throw system_failure("remove", change.path);
  }
}

void require_writable(const std::string& path) {
  const std::string folder(parent_path(path));
  if (status_of(folder).is_folder() && access(folder.c_str(), W_OK) != 0) {
    throw system_failure("change", path);
  }
}

}  // namespace

WorkTree::WorkTree(const Workspace& workspace, FileVersions& versions)
    : workspace_(workspace),
      versions_(versions),
      lock_(FileLock::acquire(history_file_ + ".lock", 0, FileLock::Mode::Exclusive)),
      history_(unseal<std::vector<Applied>>(read_if_present(history_file_).value_or(""))
                   .value_or(std::vector<Applied>())) {}

std::vector<FileChange> WorkTree::changes_for(const Plan& plan) {
  std::map<std::string, PlannedFile> files = plan.files;
  // The folders that have to be made are changes too, so that an undo removes them.
  for (const auto& [path, file] : plan.files) {
    for (std::string above(parent_path(path));
         file.content.kind != Content::Kind::None && !status_of(above).is_folder();
         above = std::string(parent_path(above))) {
      files[above].content = {Content::Kind::Folder};
    }
  }
  std::vector<FileChange> changes;
  Strings unsaved;
  for (const auto& [path, file] : files) {
    const Content before = versions_.present(path);
    if (before.kind == file.content.kind && before.digest == file.content.digest) {
      continue;
    }
    if (before.kind == Content::Kind::Link ||
        (before.is_folder() && file.content.is_file() &&
         !std::ranges::all_of(list_folder(path), [&, &folder = path](const FolderEntry& entry) {
           return files.contains(join_path(folder, entry.name)) || entry.name == "__pycache__";
         }))) {
      throw failure(shown_path(path) + " is in the way, as a link or folder", "move it, and try again");
    }
    if (before.is_file() && before.digest != file.content.digest && !file.loses_nothing &&
        !versions_.is_saved(path)) {
      unsaved.push_back(shown_path(path));
    }
    require_writable(path);
    changes.push_back({path, before, file.content, file.edits});
  }
  if (!unsaved.empty()) {
    constexpr size_t kMostNamed = 20;
    throw failure(
        "that would lose edits that neither git nor the store holds, in " + first_few(unsaved, kMostNamed),
        "nothing was changed; commit, stash or move those files first");
  }
  return changes;
}

/// All that can fail for want of space or of a copy comes before the first change.
void WorkTree::put_in_place(const Plan& plan, const std::vector<FileChange>& changes,
                            const std::function<void()>& when_ready) {
  Store& store = versions_.store();
  std::map<std::string, Draft> drafts;
  for (const FileChange& change : changes) {
    throw_if_interrupted();
    if (change.after.is_file()) {
      std::string place = change.path;
      while (!status_of(std::string(parent_path(place))).is_folder()) {
        place = std::string(parent_path(place));
      }
      const Draft& draft = drafts.try_emplace(change.path, store.scratch(), place).first->second;
      write_draft(change, plan.files.at(change.path).copy, draft.path(), store.layout());
    }
    if (versions_.present(change.path) != change.before ||
        (change.before.is_file() &&
         !store.put_copy(change.path, change.before.digest, Store::Shelf::Sources))) {
      throw failure(shown_path(change.path) + " is being edited", "nothing was changed; try again");
    }
  }
  when_ready();
  for (const FileChange& change : std::views::reverse(changes)) {
    if (change.before.kind != Content::Kind::None && !(change.before.is_file() && change.after.is_file())) {
      clear_place(change);
    }
  }
  for (const FileChange& change : changes) {
    if (change.after.is_folder()) {
      make_folders(change.path);
    } else if (change.after.is_file()) {
      rename_file(drafts.at(change.path).path(), change.path);
    }
  }
}

void WorkTree::save_history() const {
  replace_locked_file(history_file_, seal(history_));
}

void WorkTree::write(const Plan& plan, const std::vector<FileChange>& changes, const std::string& subject) {
  if (changes.empty()) {
    return;
  }
  history_.push_back({subject, changes});
  for (FileChange& change : history_.back().changes) {
    change.path = relative_path(change.path, workspace_.top);
  }
  put_in_place(plan, changes, [this] { save_history(); });
}

std::pair<Plan, std::string> WorkTree::undo_plan() {
  if (history_.empty()) {
    throw failure("there is no `apply` to undo");
  }
  Plan plan;
  for (const FileChange& change : history_.back().changes) {
    const std::string path = path_from(workspace_.top, change.path);
    PlannedFile& file = plan.files[path] = {change.before};
    file.loses_nothing = versions_.present(path) == change.after;
    file.copy = change.before.is_file() ? versions_.find_copy(path, change.before) : "";
    if (change.before.is_file() && file.copy.empty()) {
      throw failure("the store no longer has the earlier version of " + shown_path(path));
    }
  }
  return {plan, history_.back().subject};
}

void WorkTree::undo(const Plan& plan, const std::vector<FileChange>& changes) {
  put_in_place(plan, changes, [] {});
  history_.pop_back();
  save_history();
}

}  // namespace mlbuild::apply
