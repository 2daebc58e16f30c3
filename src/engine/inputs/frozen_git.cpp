#include "engine/inputs/frozen_git.h"

#include <sys/stat.h>

#include "base/path.h"
#include "os/fs/files.h"
#include "worker/staging/file_times.h"
#include "workspace/git/git.h"

namespace mlbuild {
namespace {

/// The folder that a file of one line names after `prefix`, as those of a linked work tree do.
std::optional<std::string> folder_named_in(const std::string& file, std::string_view prefix) {
  const std::string text = status_of(file).is_file() ? read_file(file) : "";
  if (text.empty() || !text.starts_with(prefix)) {
    return std::nullopt;
  }
  return path_from(parent_path(file), trim(std::string_view(text).substr(prefix.size())));
}

}  // namespace

std::vector<Named<std::string>> freeze_git_files(const std::string& folder, const GitState& state,
                                                 const std::string& copies) {
  const std::optional<std::string> work_tree = find_work_tree(folder);
  if (!work_tree || state.state.empty()) {
    return {};
  }
  const std::string entry = join_path(*work_tree, ".git");
  const std::string own = folder_named_in(entry, "gitdir:").value_or(entry);
  const std::string common = folder_named_in(own + "/commondir", "").value_or(own);
  make_folders(copies);
  std::vector<Named<std::string>> files;
  const auto stand_in = [&](const std::string& path) {
    return files.emplace_back(Named<std::string>{path, join_path(copies, std::to_string(files.size()))})
        .value;
  };
  const auto copy = [&](const std::string& path) {
    const std::string to = stand_in(path);
    if (const FileStatus status = status_of(path); status.is_file()) {
      copy_file(path, to, S_IRUSR);
      set_time(to, status.modified_ns);  // git trusts no entry that is as new as the index.
    }
  };

  copy(own + "/index");
  if (status_of(common + "/reftable").exists()) {
    for (const std::string& tables : {own + "/reftable", common + "/reftable"}) {
      for (const FolderEntry& table : list_folder(tables)) {
        copy(join_path(tables, table.name));
      }
    }
  } else if (state.branch.empty()) {
    write_file(stand_in(own + "/HEAD"), state.commit + "\n");
  } else {
    write_file(stand_in(own + "/HEAD"), "ref: refs/heads/" + state.branch + "\n");
    const std::string branch = stand_in(common + "/refs/heads/" + state.branch);
    if (!state.commit.empty()) {
      write_file(branch, state.commit + "\n");
    }
  }
  return files;
}

std::vector<StoredGitFile> store_git_files(const std::vector<Named<std::string>>& files, Store& store) {
  return transformed(files, [&](const Named<std::string>& file) {
    const FileStatus status = status_of(file.value);
    const Digest blob = status.exists() ? store.put_bytes(read_file(file.value), Store::Shelf::Blobs,
                                                          store.mode_for_copy(file.name))
                                        : Digest();
    return StoredGitFile{file.name, blob, status.modified_ns};
  });
}

std::vector<Named<std::string>> restore_git_files(const std::vector<StoredGitFile>& files, Store& store) {
  return transformed(files, [&](const StoredGitFile& file) {
    const std::string copy = store.scratch_path();
    if (file.blob && !copy_checked(store.layout().blob(file.blob), copy, file.blob, S_IRUSR)) {
      throw failure("the store has lost the copy of " + printable(file.path), "build again");
    }
    set_time(copy, file.modified_ns);
    return Named<std::string>{file.path, copy, {}};
  });
}

}  // namespace mlbuild
