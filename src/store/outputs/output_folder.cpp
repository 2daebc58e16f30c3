#include "store/outputs/output_folder.h"

#include <unistd.h>

#include <fmt/format.h>
#include <algorithm>
#include <cstdio>
#include <unordered_map>
#include <unordered_set>

#include "base/clock.h"
#include "base/error.h"
#include "base/first_few.h"
#include "base/path.h"
#include "base/units.h"
#include "base/unless_failed.h"
#include "store/outputs/folder_update.h"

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

/// Whether an output with this content is surely a step's, and can be had again.
bool is_stored_output(const Content& content, const Store& store) {
  return content.digest && status_of(store.layout().blob(content.digest)).exists();
}

/// The labels whose `output_folder` this may be.
std::vector<Label> labels_at(std::string_view folder) {
  const std::string_view above = parent_path(folder);
  const std::string_view family = file_name(above).substr(0, file_name(above).find('.'));
  return {{std::string(above), std::string(file_name(folder))},
          {std::string(parent_path(above)), fmt::format("{}[{}]", family, file_name(folder))}};
}

/// Finds the files and links of mlbuild-out that mlbuild did not put there as they are: those that a user
/// added or edited.
class ForeignFiles {
 public:
  ForeignFiles(const std::string& top, const PlacedOutputs& placed, Store& store)
      : top_(top), placed_(placed), store_(store) {}

  Strings found;

  void expect(const std::string& folder, const std::vector<MadeOutput>& outputs) {
    for (const MadeOutput& output : outputs) {
      outputs_[join_path(folder, output.path)].push_back(output.content);
    }
  }

  void visit(const std::string& path) {
    if (const auto known = outputs_.find(path); known != outputs_.end()) {
      visit_output(path, known->second);
    } else if (link_status_of(full(path)).is_folder()) {
      for (const Label& label : placed_ ? labels_at(path) : std::vector<Label>()) {
        expect(path, placed_(label));
      }
      for (const FolderEntry& entry : list(path)) {
        visit(join_path(path, entry.name));
      }
    } else if (link_status_of(full(path)).exists()) {
      found.push_back(path);
    }
  }

 private:
  using Trees = std::vector<std::shared_ptr<const Tree>>;

  std::string full(const std::string& path) const { return join_path(top_, path); }

  std::vector<FolderEntry> list(const std::string& folder) const {
    if (const FileStatus status = link_status_of(full(folder)); (status.mode & S_IRWXU) != S_IRWXU) {
      chmod(full(folder).c_str(), status.mode | S_IRWXU);
    }
    std::vector<FolderEntry> entries = list_folder(full(folder));
    std::erase_if(entries, [](const FolderEntry& entry) { return entry.name == "__pycache__"; });
    return entries;
  }

  /// Of kind None if it cannot be read.
  Content content_at(const std::string& path) const {
    return unless_failed([&] { return output_content(full(path), store_.digests()); }).value_or(Content());
  }

  void visit_output(const std::string& path, const std::vector<Content>& expected) {
    const Content content = content_at(path);
    if (std::ranges::count(expected, content) > 0 || is_stored_output(content, store_)) {
      return;
    }
    Trees trees;
    for (const Content& folder : expected) {
      if (std::shared_ptr<const Tree> tree = folder.is_folder() ? store_.get_tree(folder.digest) : nullptr) {
        trees.push_back(std::move(tree));
      }
    }
    visit_entry(path, "", trees);
  }

  void visit_entry(const std::string& output, const std::string& below, const Trees& trees) {
    const std::string path = join_path(output, below);
    const FileStatus status = link_status_of(full(path));
    const auto has_it = [&](const std::shared_ptr<const Tree>& tree) {
      const TreeEntry* entry = find_entry(*tree, below);
      return entry != nullptr &&
             (status.is_link() ? entry->link == read_link(full(path)) : entry->content == content_at(path));
    };
    if (status.is_folder()) {
      for (const FolderEntry& entry : list(path)) {
        visit_entry(output, join_path(below, entry.name), trees);
      }
    } else if (status.exists() && std::ranges::none_of(trees, has_it)) {
      found.push_back(path);
    }
  }

  const std::string& top_;
  const PlacedOutputs& placed_;
  Store& store_;
  std::unordered_map<std::string, std::vector<Content>> outputs_;
};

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
  ForeignFiles foreign(folder_, placed_, store_);
  foreign.expect(path, coming);
  foreign.visit(path);
  if (foreign.found.empty()) {
    return;
  }
  const std::string aside = fmt::format("{}/{}-{}", kSetAside,
                                        replace_all(time_text(unix_milliseconds()), ":", ""), random_name(4));
  Strings moved;
  for (const std::string& file : foreign.found) {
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
    if (!output.content.is_folder()) {
      return output_content(path, store_.digests()) == output.content;
    }
    if (real_path(path) != join_path(real_path(folder_), path_below(path, folder_))) {
      return false;
    }
    const Scan have = scan_output(path, store_.digests());
    const std::shared_ptr<const Tree> want = store_.get_tree(output.content.digest);
    return have.tree && want && is_stored_output(have.content, store_) &&
           update_folder(path, *have.tree, *want, store_, RemovalGuard(scratch_->new_path()).path(),
                         link_above_);
  };
  const auto had_other_paths = [&] {
    return placed_ && !std::ranges::equal(placed_(label), outputs, {}, &MadeOutput::path, &MadeOutput::path);
  };
  const auto update_all = [&] {
    // Two builds that changed one folder at once could leave a mixture.
    const FileLock lock = store_.layout().lock_key({Digest::of(path_of(label, ""))}, {});
    return !outputs.empty() && !had_other_paths() && list_folder(path_of(label, "")).size() == names.size() &&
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
    if (!store_.get_copy(output.content, path, path_of(label, output.path), link_above_)) {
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
