#pragma once

#include "store/store.h"
#include "workspace/workspace.h"

// Hugging Face repositories, pinned to a commit in the lock file and kept in the store. Thread-safe.
namespace mlbuild {

struct PinnedAddress {
  std::string origin;  ///< The address, with its commit as the revision.
  std::string name;    ///< What the step finds it under. For a list it ends in `@` and the revision.
  Content content;

  static auto fields(auto& self) { return std::tie(self.origin, self.name, self.content); }
};

/// What an address stands for. If the lock file lacks it, it is resolved, downloaded and added.
PinnedAddress pin_from_hub(const std::string& address, const Workspace& workspace, Store& store);

/// Stores a file that something else has downloaded, if it has the hub's `hash`, so that a pin need not.
void keep_hub_file(const std::string& path, const std::string& hash, Store& store);

/// Brings the files of a pinned origin into the store, unless they are there.
void supply_from_hub(const std::string& origin, const Content& content, const Workspace& workspace,
                     Store& store);

}  // namespace mlbuild
