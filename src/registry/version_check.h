#pragma once

#include "store/data_versions.h"
#include "store/fsck.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// A problem for each version of data, and each registered version, with a file that is sound neither in the
/// store nor in the shared cache. With `repair`, files are first taken from the workspace and that cache.
Strings check_versions(const std::vector<KeptVersion>& kept, const Workspace& workspace, Store& store,
                       SharedCache& shared, DataVersions& versions, bool repair);

}  // namespace mlbuild
