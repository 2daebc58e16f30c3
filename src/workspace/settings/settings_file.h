#pragma once

#include "workspace/workspace.h"

namespace mlbuild {

/// Reads workspace.toml, and the variables that override it, into a workspace that has its top.
void read_settings(Workspace& workspace);

}  // namespace mlbuild
