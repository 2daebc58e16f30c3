#pragma once

#include <string>
#include <tuple>

#include "base/text.h"

namespace mlbuild {

/// Where a pinned environment is on this machine.
struct InstalledEnvironment {
  std::string prefix;      ///< Of its packages; empty if it has none.
  std::string image_root;  ///< Empty without an image, and "/" where this machine is the image.
  Strings variables;       ///< The image's, and then its own.

  static auto fields(auto& self) { return std::tie(self.prefix, self.image_root, self.variables); }
};

}  // namespace mlbuild
