#pragma once

#include "worker/staging/staging.h"

namespace mlbuild {

/// Moves what an observed step wrote in its copy of the workspace into the store, once its named outputs have
/// been collected. Returns the tree of that, laid out for the target's folder.
Tree store_workspace_writes(const Action& action, const std::string& folder, const StagedTest& is_staged,
                            Store& store, bool sync);

}  // namespace mlbuild
