#pragma once

#include "lineage/lineage.h"
#include "store/shared/shared_cache.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// Throws unless the run made outputs that can be registered.
void require_outputs(const StoredRun& run);

/// Brings the outputs of a finished run into the store, from mlbuild-out or the shared cache if need be.
/// Throws if they are nowhere.
void restore_outputs(Lineage& lineage, RunNumber run, const Workspace& workspace, Store& store,
                     SharedCache& shared);

}  // namespace mlbuild
