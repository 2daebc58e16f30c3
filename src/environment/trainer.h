#pragma once

#include <string>

#include "base/text.h"

namespace mlbuild {

/// The built-in environment that holds mlbuild-torch.
struct Trainer {
  std::string program;
  std::string library_folder;
  Strings folders;  ///< What else it needs from outside the system's folders.

  // Its identity, which is the same in every checkout.
  std::string sources;
  std::string libtorch;
  std::string toolchain;

  bool cuda = false;

  /// The trainer that was built or installed with this program. Throws if there is none.
  static Trainer find();
};

}  // namespace mlbuild
