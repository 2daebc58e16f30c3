#include "data/tracked_data.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/path.h"
#include "data/known_paths.h"
#include "os/fs/draft.h"
#include "os/fs/optional_file.h"
#include "os/process/interrupt.h"
#include "store/outputs/folder_update.h"
#include "workspace/git/git.h"

namespace mlbuild {
namespace {

/// Says whether it had to.
bool add_line(const std::string& file, const std::string& line) {
  const std::string text = read_if_present(file).value_or("");
  if (contains("\n" + replace_all(text, "\r", "") + "\n", "\n" + line + "\n")) {
    return false;
  }
  const std::string before = text.empty() || text.ends_with('\n') ? "" : "\n";
  write_all(open_file(file, O_WRONLY | O_CREAT | O_APPEND), before + line + "\n", file);
  return true;
}

void hide_from_git(const Workspace& workspace, const std::string& path) {
  std::string pattern = "/";
  for (const char letter : path) {
    pattern += contains("\\*?[ ", {&letter, 1}) ? std::string{'\\', letter} : std::string{letter};
  }
  // Two people who add different paths both append to this file.
  if (add_line(join_path(workspace.root, ".gitignore"), pattern)) {
    add_line(join_path(workspace.root, ".gitattributes"), "/.gitignore merge=union");
  }
}

/// A file counts as a folder's one entry, with the empty path.
Tree entries_of(const Content& content, const Tree* tree) {
  return content.is_file() ? Tree{{"", content, ""}} : tree != nullptr ? *tree : Tree();
}

/// Whether putting `want` in place would destroy a file at this path.
bool is_in_the_way(std::string_view path, const Tree& want) {
  if (path.empty() || find_entry(want, path) != nullptr) {
    return true;
  }
  do {
    path = parent_path(path);
    if (const TreeEntry* above = find_entry(want, path)) {
      return above->content.is_file();
    }
  } while (!path.empty());
  return false;
}

Error linked_folder(std::string_view name) {
  return failure(
      fmt::format("{} is a link to a folder, and pull writes through no link; nothing was changed",
                  printable(name)),
      "remove the link, and pull makes a folder of its own; or mount the other folder in its place");
}

/// What a link leads to may be another tool's cache, or the whole team's disk.
void refuse_linked_parents(const std::string& root, const std::string& path) {
  for (std::string_view above = parent_path(path); !above.empty(); above = parent_path(above)) {
    if (link_status_of(join_path(root, above)).is_link()) {
      throw linked_folder(above);
    }
  }
}

void refuse_changes_behind_links(const std::string& root, const std::string& path, const Tree& have,
                                 const Tree& want) {
  const auto check = [&](const std::string& folder) {
    const std::string name = normal_path(join_path(path, folder));
    if (link_status_of(join_path(root, name)).is_link() &&
        !std::ranges::equal(entries_below(have, folder), entries_below(want, folder))) {
      throw linked_folder(name);
    }
  };
  check("");
  for (const TreeEntry& entry : have) {
    if (entry.content.is_folder()) {
      check(entry.path);
    }
  }
}

}  // namespace

void TrackedData::lock() {
  if (!lock_) {
    lock_ = FileLock::acquire(workspace_.state_folder() + "/data.lock", 0, FileLock::Mode::Exclusive);
  }
}

void TrackedData::require_trackable(const Strings& paths) const {
  const GitIgnore git(workspace_.root);
  Strings others = paths;
  std::ranges::transform(workspace_.tracked(), std::back_inserter(others), &TrackedPath::path);
  for (const std::string& path : paths) {
    const std::string full = normal_path(join_path(workspace_.root, path));
    const auto refuse = [&](std::string_view problem, std::string hint = {}) {
      return usage_error(fmt::format("{} cannot be tracked: {}", quote(path.empty() ? "." : path), problem),
                         std::move(hint));
    };
    if (path.empty() || leaves_folder(path) || is_within(workspace_.top, full)) {
      throw refuse("it is not a file or folder inside the workspace",
                   "for data elsewhere, track a link to it");
    }
    if (std::ranges::any_of(split(path, '/'), is_never_a_source) ||
        is_within(full, join_path(workspace_.top, kTrackingFolder)) ||
        is_within(full, workspace_.store_folder()) || is_within(workspace_.store_folder(), full)) {
      throw refuse("mlbuild or another tool writes there");
    }
    if (path.find_first_of("\r\n") != std::string::npos) {
      throw refuse("git cannot ignore a name with a line break");
    }
    const FileStatus status = status_if_present(full);
    if (!status.is_file() && !status.is_folder()) {
      throw refuse(status.exists() ? "it is neither a file nor a folder" : "it does not exist");
    }
    for (const std::string& other : others) {
      if (other != path && (is_within(path, other) || is_within(other, path))) {
        throw refuse(fmt::format("it overlaps the tracked path {}", quote(other)),
                     is_within(path, other) ? "add that one again"
                                            : "remove " + printable(tracking_file(other)) + " first");
      }
    }
    if (git.tracks(path, true) || git.tracks(path, false)) {
      throw refuse("git already tracks it",
                   fmt::format("`git rm -r --cached {}` ends that, and keeps the files",
                               printable(shell_word(relative_path(full, current_folder())))));
    }
  }
}

Scan TrackedData::scan(const std::string& path) {
  return scan_source(join_path(workspace_.root, path), store_.digests());
}

TrackedPath TrackedData::add(const std::string& path) {
  const std::vector<const TrackedPath*> before = workspace_.tracked_at(path);
  if (!before.empty()) {
    require_finished_pull(workspace_, path);
  }
  const std::shared_ptr<const DataVersion> earlier =
      before.empty() ? nullptr : versions_.find(before[0]->version);
  const Scan now = scan(path);
  TrackedPath tracked{path, versions_.add(join_path(workspace_.root, path), now, earlier.get()), now.content,
                      count_files(now.content, now.tree ? *now.tree : Tree())};
  note_known_path(workspace_, tracked);
  hide_from_git(workspace_, path);
  write_tracked_path(workspace_.top, tracked);
  // A rule of the project's, such as `data/`, would also hide the file that has to be committed.
  add_line(join_path(join_path(workspace_.top, kTrackingFolder), ".gitignore"), "!*");
  return tracked;
}

Strings TrackedData::changes(const TrackedPath& tracked) {
  const Scan now = scan(tracked.path);
  if (now.content == tracked.content) {
    return {};
  }
  const std::shared_ptr<const DataVersion> data = now.tree ? versions_.find(tracked.version) : nullptr;
  return data && data->content.is_folder() ? tree_differences(data->tree, *now.tree)
                                           : Strings{"its content changed"};
}

/// Those of the files that no version in the store has, at that path and with those bytes.
Tree TrackedData::unversioned(Tree files) const {
  for (const std::string& version : versions_.all()) {
    if (const std::shared_ptr<const DataVersion> data = files.empty() ? nullptr : versions_.find(version)) {
      const Tree held = entries_of(data->content, &data->tree);
      const size_t erased = std::erase_if(files, [&](const TreeEntry& file) {
        const TreeEntry* same = find_entry(held, file.path);
        return same != nullptr && same->content.digest == file.content.digest;
      });
      if (erased > 0) {
        versions_.keep(version, *data);
      }
    }
  }
  return files;
}

TrackedData::Pulled TrackedData::pull(const TrackedPath& tracked) {
  const std::string path = join_path(workspace_.root, tracked.path);
  const Scan now = scan(tracked.path);
  if (now.content == tracked.content) {
    note_known_path(workspace_, tracked);
    return {};
  }
  refuse_linked_parents(workspace_.root, tracked.path);
  const std::shared_ptr<const DataVersion> data = versions_.get(tracked);
  const Tree want = entries_of(data->content, &data->tree);
  Tree have = entries_of(now.content, now.tree.get());
  if (now.tree) {
    refuse_changes_behind_links(workspace_.root, tracked.path, have, want);
  }
  Tree leaving;
  std::ranges::copy_if(have, std::back_inserter(leaving), [&](const TreeEntry& entry) {
    const TreeEntry* wanted = find_entry(want, entry.path);
    return entry.content.is_file() && (wanted == nullptr || wanted->content.digest != entry.content.digest);
  });
  const FileLock contents = store_.layout().lock_contents(FileLock::Mode::Shared);
  const Tree own = unversioned(leaving);
  const auto place_of = [](const std::string& top, const TreeEntry& entry) {
    return normal_path(join_path(top, entry.path));
  };
  Pulled pulled;
  for (const TreeEntry& file : own) {
    if (is_in_the_way(file.path, want)) {
      throw failure(
          fmt::format("{} has bytes that no version holds, and {} would replace them; nothing was changed",
                      printable(place_of(tracked.path, file)), tracked.text()),
          "move it away; or keep it with `mlbuild data add`, and take the other version from git again");
    }
    pulled.kept.push_back(place_of(tracked.path, file));
  }
  const auto is_own = [&](const TreeEntry& entry) { return find_entry(own, entry.path) != nullptr; };
  std::erase_if(have, is_own);
  std::erase_if(leaving, is_own);

  std::vector<Digest> needed;
  for (const TreeEntry& entry : want) {
    const TreeEntry* present = find_entry(have, entry.path);
    if (entry.content.is_file() && (present == nullptr || *present != entry)) {
      needed.push_back(entry.content.digest);
    }
  }
  pulled.written = needed.size();
  versions_.fetch(tracked, needed);
  for (const TreeEntry& file : leaving) {
    if (!store_.put_copy(place_of(path, file), file.content.digest)) {
      throw failure(printable(place_of(path, file)) + " changed while it was read; nothing was changed");
    }
    pulled.removed += find_entry(want, file.path) == nullptr ? 1 : 0;
  }
  if (!leaving.empty() && syncfs(open_file(store_.layout().folder(), O_RDONLY).get()) != 0) {
    throw system_failure("write", store_.layout().folder());
  }
  const auto require_unchanged = [&] {
    if (scan(tracked.path).stamp != now.stamp) {
      throw failure(printable(tracked.path) + " changed during the download; nothing was changed",
                    "pull again");
    }
  };
  require_unchanged();
  const auto require = [&](bool is_whole) {
    if (!is_whole) {
      throw failure("the store lost a file of " + tracked.text() + " during the pull", "pull again");
    }
  };
  if (now.tree && data->content.is_folder()) {
    throw_if_interrupted();
    note_known_path(workspace_, tracked, true);
    require(update_folder(path, have, want, store_, ""));
  } else {
    // A new folder appears whole, since a part of it would be used as it is.
    const Draft draft(store_.scratch(), path);
    store_.put_bytes(encode(data->tree));
    require(store_.get_copy(data->content, draft.path()));
    throw_if_interrupted();
    require_unchanged();
    if (now.content.kind != Content::Kind::None && now.content.is_folder() != data->content.is_folder()) {
      note_known_path(workspace_, tracked, true);
      update_folder(path, now.tree ? have : Tree(), {}, store_, "");
      if (std::remove(path.c_str()) != 0) {
        throw system_failure("remove", path);
      }
    }
    make_folders(std::string(parent_path(path)));
    rename_file(draft.path(), path);
  }
  note_known_path(workspace_, tracked);
  return pulled;
}

Strings TrackedData::no_longer_tracked() const {
  Strings paths;
  for (const KnownPath& known : read_known_paths(workspace_)) {
    const std::vector<const TrackedPath*> near = workspace_.tracked_at(known.path);
    const bool is_tracked = !near.empty() && is_within(known.path, near[0]->path);
    if (!is_tracked && link_status_of(workspace_.on_disk(known.path)).exists()) {
      paths.push_back(known.path);
    }
  }
  if (!paths.empty()) {
    const GitIgnore git(workspace_.root);
    std::erase_if(paths, [&](const std::string& path) { return git.tracks(path, false); });
  }
  return paths;
}

}  // namespace mlbuild
