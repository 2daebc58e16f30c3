#pragma once

#include <string>

#include "base/text.h"

namespace mlbuild {

/// Where an absolute path leads.
struct PathLookup {
  bool exists = false;

  /// Without links or `..`. For a path that does not exist, it is empty unless the path plainly has neither.
  std::string reached;
};

PathLookup look_up_path(const std::string& path);

/// Says yes, too, if the kernel cannot tell.
bool meets_link(const std::string& path);

bool is_within_any(std::string_view path, const Strings& folders);

}  // namespace mlbuild
