#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "action/run_record.h"
#include "base/text.h"

struct git_repository;

namespace mlbuild {

struct GitCheckout {
  GitState state;
  std::string work_tree;
  Strings tracked;
  bool is_certain = false;  ///< If not, a state with a commit is "dirty".
  Strings unwatched;        ///< The files whose edits git's status does not show.

  static auto fields(auto& self) {
    return std::tie(self.state, self.work_tree, self.tracked, self.is_certain, self.unwatched);
  }
};

/// The repository around a folder, as it was when this was made. Never fails: what cannot be read is empty.
class GitSnapshot {
 public:
  explicit GitSnapshot(const std::string& folder);

  /// From the `checkout` of an earlier snapshot.
  explicit GitSnapshot(GitCheckout checkout) : checkout_(std::move(checkout)) {}
  const GitCheckout& checkout() const { return checkout_; }

  /// The state is dirty if any tracked file of the repository had changed.
  const GitState& state() const { return checkout_.state; }

  /// Whether the commit has the file at the absolute path `full`, with the bytes of that digest. Links and
  /// submodules are followed. With `is_untouched`, the caller knows that the file had those bytes when the
  /// snapshot was made, so git's status can answer.
  bool has_committed(const std::string& full, const Digest& bytes, bool is_untouched);

  bool tracks(const std::string& full) const;

  /// The tracked files of this name below `folder`, and the folders of a sparse index, that the work tree
  /// lacks. Paths are from its top.
  Strings absent_files(const std::string& folder, std::string_view name) const;

 private:
  /// Null unless it is at the commit that this repository's commit names.
  std::unique_ptr<GitSnapshot> open_submodule(const std::string& path) const;

  GitCheckout checkout_;  ///< Its lists are sorted.
  std::map<std::string, std::unique_ptr<GitSnapshot>> submodules_;
};

/// The nearest folder at or above this one that has a .git.
std::optional<std::string> find_work_tree(std::string folder);

/// The id that git gives to a file's bytes, in hexadecimal.
std::string git_blob_id(const std::string& path);

/// Tells what git ignores below a folder. Outside a repository that is nothing. Thread-safe.
class GitIgnore {
 public:
  explicit GitIgnore(const std::string& folder);

  /// `path` is from that folder. A tracked file is not ignored, nor is a folder that holds one.
  /// Inside a submodule or nested repository that is not itself ignored, that repository decides.
  bool ignores(const std::string& path, bool is_folder) const;

  /// Whether git's index has that file, or a file in that folder.
  bool tracks(const std::string& path, bool is_folder) const;

  /// The files of git's index in that folder, at any depth.
  Strings tracked_in(const std::string& folder) const;

  /// Whether that commit has something at the path. It says no if the commit cannot be read.
  bool commit_has(const std::string& commit, const std::string& path) const;

 private:
  /// The outermost repository at or above `path` that lies below the folder; null for none. Needs
  /// `nested_mutex_`.
  const GitIgnore* nested_at(std::string_view path) const;
  bool ignores_by_own_rules(const std::string& path, bool is_folder) const;

  std::string folder_;
  std::shared_ptr<git_repository> repository_;
  std::string prefix_;  ///< From its work tree to the folder.
  Strings tracked_;     ///< Sorted.
  mutable std::mutex mutex_;
  mutable std::mutex nested_mutex_;
  mutable std::map<std::string, std::shared_ptr<const GitIgnore>, std::less<>> nested_;  ///< By folder.
};

}  // namespace mlbuild
