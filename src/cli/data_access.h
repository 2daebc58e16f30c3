#pragma once

#include "cli/output/json_output.h"
#include "cli/registry_access.h"
#include "data/tracked_data.h"

namespace mlbuild::cli {

/// Tracked paths and their versions, for a command that builds nothing.
struct DataAccess : RegistryAccess {
  using RegistryAccess::RegistryAccess;

  DataVersions versions{store, shared};
  TrackedData tracked{workspace, store, versions};
};

Json tracked_json(const TrackedPath& tracked);

/// Tracks these paths from the root, or none if one cannot be. Prints what it did, unless `quiet`.
Json track_paths(const Workspace& workspace, const Strings& paths, bool quiet);

}  // namespace mlbuild::cli
