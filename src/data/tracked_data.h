#pragma once

#include "data/data_versions.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// The user's copies of tracked paths: makes versions of them, and brings them to a version.
class TrackedData {
 public:
  TrackedData(const Workspace& workspace, Store& store, DataVersions& versions)
      : workspace_(workspace), store_(store), versions_(versions) {}

  /// Waits for other commands that change this checkout's tracked paths, and keeps them out from then on.
  /// Call it before `add` or `pull`, and before the workspace's tracked paths are first read.
  void lock();

  /// Throws if one of these paths from the root cannot be tracked, alone or beside the others.
  void require_trackable(const Strings& paths) const;

  /// Stores the path as it is now, tells git to ignore it, and writes the file that names its version.
  TrackedPath add(const std::string& path);

  /// How the copy on the disk differs from its version; empty if it does not.
  Strings changes(const TrackedPath& tracked);

  struct Pulled {
    size_t written = 0;
    size_t removed = 0;
    Strings kept;  ///< The user's files that no version holds.
  };

  /// A pull replaces or removes only what a version in the store has at that path, and else throws before any
  /// change.
  Pulled pull(const TrackedPath& tracked);

  /// The paths that were added or pulled here and are still on the disk, but that nothing tracks now.
  Strings no_longer_tracked() const;

 private:
  Scan scan(const std::string& path);
  Tree unversioned(Tree files) const;

  const Workspace& workspace_;
  Store& store_;
  DataVersions& versions_;
  std::optional<FileLock> lock_;
};

}  // namespace mlbuild
