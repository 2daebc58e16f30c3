#pragma once

#include <string>
#include <vector>

#include "action/content.h"

namespace mlbuild {

/// Beside workspace.toml. It holds `PATH.toml` for each tracked path.
constexpr std::string_view kTrackingFolder = "mlbuild-data";

/// A file or folder whose bytes are in the store and the shared cache, and whose version is in git.
struct TrackedPath {
  std::string path;     ///< From the root.
  std::string version;  ///< The SHA-256 of its DataVersion.
  Content content;
  uint64_t files = 0;

  /// PATH@VERSION, for people.
  std::string text() const;

  static auto fields(auto& self) { return std::tie(self.path, self.version, self.content, self.files); }
};

/// The file that names a path's version, from the workspace's top.
std::string tracking_file(std::string_view path);

/// Sorted by path. Throws if a file is damaged, or if two paths overlap.
std::vector<TrackedPath> read_tracked_paths(const std::string& top);

void write_tracked_path(const std::string& top, const TrackedPath& tracked);

}  // namespace mlbuild
