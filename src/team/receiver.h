#pragma once

#include "store/shared/shared_blobs.h"
#include "workspace/workspace.h"

namespace mlbuild::team {

struct Receipt {
  size_t runs = 0;  ///< That the lineage did not have.
  size_t annotations = 0;
  bool is_empty = false;  ///< The cache has no list for this project.
  Strings taken_tags;     ///< For each teammate's tag whose name is in use here, a sentence.
  Strings faults;         ///< For each record that cannot be had, also from earlier calls, a sentence.
};

/// Brings what is new in the team's list into the lineage. What this checkout sent and the list lacks is
/// queued once more. With `again`, it reads the whole list. Trouble with the cache is thrown, and what was
/// brought in until then stays.
Receipt receive(const Workspace& workspace, Store& store, CacheBackend& remote, bool again = false);

}  // namespace mlbuild::team
