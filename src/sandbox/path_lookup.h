#pragma once

#include <string>

namespace mlbuild {

/// Where an absolute path leads.
struct PathLookup {
  bool exists = false;

  /// Without links or `..`. For a path that does not exist, it is empty unless the path plainly has neither.
  std::string reached;
};

PathLookup look_up_path(const std::string& path);

}  // namespace mlbuild
