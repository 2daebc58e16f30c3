#include "store/outputs/output_folder.h"

#include <unistd.h>

#include <fmt/format.h>
#include <cstdio>
#include <unordered_set>

#include "base/clock.h"
#include "base/error.h"
#include "base/first_few.h"
#include "base/path.h"
#include "base/units.h"
#include "base/unless_failed.h"
#include "store/outputs/folder_update.h"
#include "store/outputs/output_content.h"

namespace mlbuild {
namespace {

constexpr std::string_view kSetAside = ".set-aside";
constexpr std::string_view kInProgress = ".in-progress";

/// Leaves what was at `to`, if anything, at `from` or at `aside`.
void swap_in(const std::string& from, const std::string& to, const std::string& aside) {
  constexpr int kAttempts = 5;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_EXCHANGE) == 0) {
      return;
    }
    if (errno == EACCES && link_status_of(to).is_folder() && chmod(to.c_str(), 0755) == 0) {
      continue;
    }
    // NFS and some others cannot exchange, and there the folder is absent for a moment.
    if (errno != ENOENT && remove_tree(aside)) {
      rename(to.c_str(), aside.c_str());
    }
    if (rename(from.c_str(), to.c_str()) == 0) {
      return;
    }
  }
  const int code = errno;
  rename(aside.c_str(), to.c_str());
  throw system_failure("put in place", to, code);
}

}  // namespace

OutputFolder::OutputFolder(std::string folder, Store& store, uint64_t link_above, PlacedOutputs placed,
                           std::function<void(const std::string&)> notice)
    : folder_(std::move(folder)),
      store_(store),
      link_above_(link_above),
      placed_(std::move(placed)),
      notice_(std::move(notice)),
      scratch_([this] {
        if (status_of(folder_).is_file()) {
          throw failure(printable(folder_) + " is a file, and outputs go to a folder of that name",
                        "move it away");
        }
        if (!status_of(folder_).exists()) {
          unlink(folder_.c_str());  // A link to nothing.
        }
        make_folders(folder_);
        if (const std::string ignore = join_path(folder_, ".gitignore"); link_status_of(ignore).size == 0) {
          write_file(ignore, "*\n");
        }
        make_real_folders(kInProgress);
        return ScratchFolder(join_path(folder_, kInProgress));
      }) {}

/// Makes each folder on the way, in place of any file or link that has its name.
void OutputFolder::make_real_folders(std::string_view below) {
  std::string path;
  for (const std::string_view name : split(below, '/')) {
    path = join_path(path, name);
    if (const FileStatus status = link_status_of(join_path(folder_, path)); !status.is_folder()) {
      if (status.exists()) {
        set_aside(path);
      }
      make_folders(join_path(folder_, path));
    }
  }
}

void OutputFolder::set_aside(const std::string& path, const std::vector<MadeOutput>& coming) {
  const Strings files = find_foreign_files(folder_, path, coming, placed_, store_);
  if (files.empty()) {
    return;
  }
  const std::string aside = fmt::format("{}/{}-{}", kSetAside,
                                        replace_all(time_text(unix_milliseconds()), ":", ""), random_name(4));
  Strings moved;
  for (const std::string& file : files) {
    const std::string to = join_path(folder_, join_path(aside, file));
    make_folders(std::string(parent_path(to)));
    // Another build may have been quicker.
    if (rename(join_path(folder_, file).c_str(), to.c_str()) == 0) {
      moved.push_back(printable(file));
    } else if (errno != ENOENT) {
      throw system_failure("set aside", join_path(folder_, file));
    }
  }
  if (notice_ && !moved.empty()) {
    notice_(fmt::format("moved what was added or edited in mlbuild-out to mlbuild-out/{}: {}", aside,
                        first_few(moved)));
  }
}

bool OutputFolder::remove() {
  const auto require_gone = [](const std::string& path) {
    if (!remove_tree(path)) {
      throw system_failure("remove", path);
    }
  };
  for (const FolderEntry& entry : list_folder(folder_)) {
    if (entry.name != kSetAside && entry.name != ".gitignore") {
      if (entry.name != kInProgress) {
        set_aside(entry.name);
      }
      require_gone(join_path(folder_, entry.name));
    }
  }
  const bool has_set_aside = !list_folder(join_path(folder_, kSetAside)).empty();
  if (!has_set_aside) {
    require_gone(folder_);
  }
  return has_set_aside;
}

std::string OutputFolder::path_of(const Label& label, const std::string& output_path) const {
  std::string path;
  path.reserve(folder_.size() + label.package.size() + label.name.size() + output_path.size() + 4);
  path.append(folder_).append("/").append(label.output_folder());
  return output_path.empty() ? path : std::move(path.append("/").append(output_path));
}

Strings OutputFolder::altered(const Label& label, const std::vector<MadeOutput>& outputs) {
  Strings paths;
  for (const MadeOutput& output : outputs) {
    const std::string path = path_of(label, output.path);
    if (unless_failed([&] { return output_content(path, store_.digests()); }) != output.content) {
      paths.push_back(output.path);
    }
  }
  return paths;
}

void OutputFolder::keep_only(const std::vector<Label>& members) {
  const std::string below(parent_path(members.at(0).output_folder()));
  const std::string folder = join_path(folder_, below);
  if (real_path(folder) != join_path(real_path(folder_), below)) {
    return;
  }
  std::unordered_set<std::string_view> kept;
  for (const Label& member : members) {
    kept.insert(member.member());
  }
  for (const FolderEntry& entry : list_folder(folder)) {
    if (entry.type == FolderEntry::Type::Folder && !kept.contains(entry.name)) {
      set_aside(join_path(below, entry.name));
      remove_tree(join_path(folder, entry.name));
    }
  }
}

bool OutputFolder::update(const Label& label, const std::vector<MadeOutput>& outputs) {
  std::unordered_set<std::string_view> names;
  for (const MadeOutput& output : outputs) {
    names.insert(std::string_view(output.path).substr(0, output.path.find('/')));
  }
  const auto update_one = [&](const MadeOutput& output) {
    const std::string path = path_of(label, output.path);
    if (real_path(path) != join_path(real_path(folder_), path_below(path, folder_))) {
      return false;
    }
    const Scan have = scan_output(path, store_.digests());
    const std::shared_ptr<const Tree> want = store_.get_tree(output.content.digest);
    return have.tree && want && is_stored_output(have.content, store_) &&
           update_folder(path, *have.tree, *want, store_, RemovalGuard(scratch_->new_path()).path(),
                         link_above_);
  };
  const auto update_all = [&] {
    // Two builds that changed one folder at once could leave a mixture.
    const FileLock lock = store_.layout().lock_key({Digest::of(path_of(label, ""))}, {});
    return !outputs.empty() && list_folder(path_of(label, "")).size() == names.size() &&
           std::ranges::all_of(outputs, update_one);
  };
  return unless_failed(update_all).value_or(false);
}

bool OutputFolder::place(const Label& label, const std::vector<MadeOutput>& outputs) {
  const RemovalGuard draft(scratch_.get());
  make_folders(draft.path());
  for (const MadeOutput& output : outputs) {
    const std::string path = join_path(draft.path(), output.path);
    if (contains(output.path, "/")) {
      make_folders(std::string(parent_path(path)));
    }
    if (!store_.get_copy(output.content, path, path_of(label, output.path),
                         {.link_above = link_above_, .for_later = true})) {
      return false;
    }
  }
  const RemovalGuard aside(scratch_->new_path());
  make_real_folders(parent_path(label.output_folder()));
  set_aside(label.output_folder(), outputs);
  swap_in(draft.path(), path_of(label, ""), aside.path());
  return true;
}

}  // namespace mlbuild
