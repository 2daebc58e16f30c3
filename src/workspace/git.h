#pragma once

#include <memory>
#include <optional>
#include <string>

#include "action/run_record.h"
#include "base/text.h"

namespace mlbuild {

/// The repository around a folder, as it was when this was made. Never fails: what cannot be read is empty.
class GitSnapshot {
 public:
  explicit GitSnapshot(const std::string& folder);

  /// The state for a step that reads `paths`, which are absolute. It is dirty if any tracked file of the
  /// repository has changed, or if one of the paths is not tracked.
  GitState state_for(const Strings& paths) const;

  bool tracks(const std::string& full) const;

  /// The tracked files of this name, and the folders of a sparse index, that the work tree lacks. Paths are
  /// from its top.
  Strings absent_files(std::string_view name) const;

 private:
  GitState state_;
  std::string work_tree_;
  Strings tracked_;  ///< Sorted.
};

/// The nearest folder at or above this one that has a .git.
std::optional<std::string> find_work_tree(std::string folder);

/// Tells what git ignores below a folder. Outside a repository that is nothing. Thread-safe.
class GitIgnore {
 public:
  explicit GitIgnore(const std::string& folder);
  GitIgnore(const GitIgnore&) = delete;
  GitIgnore& operator=(const GitIgnore&) = delete;
  ~GitIgnore();

  /// `path` is from that folder. A tracked file is not ignored, nor is a folder that holds one.
  bool ignores(const std::string& path, bool is_folder) const;

  /// Whether git's index has that file, or a file in that folder.
  bool tracks(const std::string& path, bool is_folder) const;

 private:
  struct Repository;
  std::unique_ptr<Repository> repository_;
};

}  // namespace mlbuild
