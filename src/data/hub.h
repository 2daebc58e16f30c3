#pragma once

#include <functional>

#include "store/shared/transfers.h"
#include "store/store.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// Hugging Face repositories, pinned to a commit in the lock file and kept in the store. Thread-safe.
class Hub {
 public:
  Hub(const Workspace& workspace, Store& store) : workspace_(workspace), store_(store) {}

  struct Pinned {
    std::string origin;  ///< The address, with its commit as the revision.
    std::string name;    ///< What the step finds it under.
    Content content;

    static auto fields(auto& self) { return std::tie(self.origin, self.name, self.content); }
  };

  /// What an address stands for. If the lock file lacks it, it is resolved, downloaded and added.
  Pinned pin(const std::string& address);

  /// Brings the files of a pinned origin into the store, unless they are there.
  void supply(const std::string& origin, const Content& content);

 private:
  const Workspace& workspace_;
  Store& store_;
};

}  // namespace mlbuild
