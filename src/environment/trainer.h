#pragma once

#include <string>
#include <tuple>

#include "action/action.h"
#include "base/text.h"

namespace mlbuild {

/// The built-in environment that holds mlbuild-torch.
struct Trainer {
  std::string program;
  std::string library_folder;
  Strings folders;  ///< What else it needs from outside the system's folders.

  TrainerIdentity identity;
  bool cuda = false;

  static auto fields(auto& self) {
    return std::tie(self.program, self.library_folder, self.folders, self.identity, self.cuda);
  }

  /// The trainer that was built or installed with this program. Throws if there is none.
  static Trainer find();
};

}  // namespace mlbuild
