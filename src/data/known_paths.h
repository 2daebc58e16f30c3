#pragma once

#include "workspace/workspace.h"

namespace mlbuild {

/// A path that was added or pulled in this checkout, on any branch.
struct KnownPath {
  std::string path;             ///< From the root.
  Strings versions;             ///< The versions that the path has had here.
  bool is_half_pulled = false;  ///< A pull has begun to change its files, and has not finished.

  static auto fields(auto& self) { return std::tie(self.path, self.versions, self.is_half_pulled); }
};

std::vector<KnownPath> read_known_paths(const Workspace& workspace);

/// The caller of these two holds the lock of TrackedData.
void note_known_path(const Workspace& workspace, const TrackedPath& tracked, bool is_half_pulled = false);
void forget_known_version(const Workspace& workspace, const std::string& version);

/// Throws if the path is half pulled.
void require_finished_pull(const Workspace& workspace, const std::string& path);

/// A version with the path that has or had it in this checkout; with no path if none did.
TrackedPath path_of_version(const Workspace& workspace, const std::string& version);

}  // namespace mlbuild
