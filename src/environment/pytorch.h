#pragma once

#include <string>

#include "base/text.h"

namespace mlbuild {

/// The libtorch inside an installed PyTorch.
struct InstalledPytorch {
  std::string library_folder;
  Strings folders;       ///< All that it loads libraries and headers from.
  std::string identity;  ///< Equal for equal installations, wherever they lie.
  bool cuda = false;

  /// That of the Python beside this program, or else of `python3`. Throws unless it is of this release.
  static InstalledPytorch find(const std::string& release);
};

}  // namespace mlbuild
