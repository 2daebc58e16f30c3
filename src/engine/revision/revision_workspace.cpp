#include "engine/revision/revision_workspace.h"

#include "base/unless_failed.h"
#include "cache/time_queries.h"
#include "os/fs/files.h"
#include "os/process/interrupt.h"
#include "workspace/git/git.h"
#include "workspace/git/revision.h"
#include "workspace/workspace_view.h"

namespace mlbuild {
namespace {

std::vector<FolderEntry> list_if_allowed(const std::string& folder) {
  return unless_failed([&] { return list_folder(folder); }).value_or(std::vector<FolderEntry>());
}

/// `base` stands for `/`. This makes paths that leave the work tree lead where they do today.
void link_surroundings(const std::string& work_tree, const std::string& base) {
  for (std::string inner = work_tree; inner != "/"; inner = std::string(parent_path(inner))) {
    const std::string outer(parent_path(inner));
    for (const FolderEntry& entry : list_if_allowed(outer)) {
      if (const std::string path = join_path(outer, entry.name); path != inner) {
        make_stand_in(path, base + path);
      }
    }
  }
}

/// Gives a commit's files what a checkout would leave in place, apart from code that is yet to be committed.
class UntrackedLinker {
 public:
  /// Nothing is put at or below the absolute paths `left_out`.
  UntrackedLinker(std::string work_tree, std::string copy, Strings left_out)
      : work_tree_(std::move(work_tree)), copy_(std::move(copy)), left_out_(std::move(left_out)) {}

  void link_below(const std::string& folder, bool is_in_submodule) {
    throw_if_interrupted();
    for (const FolderEntry& entry : list_if_allowed(join_path(work_tree_, folder))) {
      const std::string path = join_path(folder, entry.name);
      const std::string place = join_path(copy_, path);
      if (is_never_a_source(entry.name) || contains(left_out_, place)) {
        continue;
      }
      const bool is_folder = entry.type == FolderEntry::Type::Folder;
      const FileStatus there = link_status_of(place);
      const auto lies_below = [&](const std::string& other) { return is_within(other, place); };
      const bool is_free = !there.exists() && std::ranges::none_of(left_out_, lies_below);
      if (is_free &&
          (git_.ignores(path, is_folder) || (!is_in_submodule && is_untracked_data(path, entry)))) {
        link(path, entry.type);
      } else if (is_folder && (!there.exists() || there.is_folder())) {
        link_below(path, is_in_submodule || git_.tracks(path, false));
      }
    }
  }

 private:
  static bool is_source_code(const FolderEntry& entry) {
    return is_named_as_code(entry.name) || is_mlbuilds_own(entry.name) || entry.name == ".gitignore";
  }

  bool is_untracked_data(const std::string& path, const FolderEntry& entry) const {
    if (git_.tracks(path, false) || git_.tracks(path, true) || is_source_code(entry)) {
      return false;
    }
    return entry.type != FolderEntry::Type::Folder ||
           std::ranges::none_of(list_if_allowed(join_path(work_tree_, path)), is_source_code);
  }

  void link(const std::string& path, FolderEntry::Type type) const {
    const std::string original = join_path(work_tree_, path);
    const std::string place = join_path(copy_, path);
    make_folders(std::string(parent_path(place)));
    if (type == FolderEntry::Type::Link) {
      make_link(read_link(original), place);
    } else {
      make_stand_in(original, place);
    }
  }

  std::string work_tree_;
  std::string copy_;
  Strings left_out_;
  GitIgnore git_{work_tree_};
};

std::string revisions_folder(const Workspace& workspace) {
  workspace.prepare_state_folder();
  return workspace.state_folder() + "/revisions";
}

}  // namespace

RevisionWorkspace::RevisionWorkspace(const Workspace& today, const std::string& work_tree,
                                     const std::string& commit)
    : scratch_(revisions_folder(today)) {
  const std::string base = scratch_.new_path();
  const std::string top = base + today.top;
  export_commit(work_tree, commit, normal_path(base + work_tree));
  if (real_path(top) != join_path(real_path(base), today.top.substr(1)) ||
      !status_of(top + "/workspace.toml").exists()) {
    throw failure("it has no workspace.toml here");
  }
  link_surroundings(work_tree, base);
  // Modules that have been fetched are there.
  remove_tree(top + "/.mlbuild");
  make_stand_in(today.state_folder(), top + "/.mlbuild");

  workspace_ = Workspace::at(top);
  workspace_.pins->mode = Lockfile::Mode::Look;
  // Tracked data is absent, so it is the commit's version that counts, and not today's files.
  Strings left_out = transformed(workspace_.tracked(), [&](const TrackedPath& tracked) {
    return join_path(workspace_.root, tracked.path);
  });
  left_out.push_back(join_path(top, kTrackingFolder));
  UntrackedLinker(work_tree, normal_path(base + work_tree), std::move(left_out)).link_below("", false);

  workspace_.real_root = join_path(today.top, path_below(workspace_.root, top));
  workspace_.path_in_revision = [work_tree, base](const std::string& path) {
    const bool is_own = is_within(path, work_tree) && !is_within(path, work_tree + "/.git");
    return is_own && real_path(base + path) != real_path(path) ? base + path : path;
  };
  workspace_.top = today.top;
  workspace_.cache = today.cache;
  workspace_.executors = today.executors;
}

std::string RevisionWorkspace::without_scratch(const std::string& message) const {
  const std::string from_top = std::string(path_below(workspace_.root, workspace_.top)) + "/";
  return replace_all(replace_all(message, workspace_.root, workspace_.real_root), from_top, "");
}

}  // namespace mlbuild
