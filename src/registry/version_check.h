#pragma once

#include "data/data_versions.h"
#include "store/fsck.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// A problem for each tracked or kept version of data, and each registered version, with a file that is sound
/// neither in the store nor in the shared cache. With `repairs`, files are first taken from the workspace and
/// that cache, and a line is added for each version that got some.
Strings check_versions(std::vector<KeptVersion> kept, const Workspace& workspace, Store& store,
                       SharedCache& shared, DataVersions& versions, Strings* repairs);

}  // namespace mlbuild
