#pragma once

#include "lineage/run_versions.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {

/// Reads params files from the workspace's store. A file that is no longer there counts whole.
RunVersions::ParamsRemover params_remover(const Workspace& workspace);

}  // namespace mlbuild::cli
