#pragma once

#include "cli/command.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {

/// Runs the build that `arguments` describe, and again after each edit that could concern it, until
/// interrupted.
int watch(const Arguments& arguments, const Workspace& workspace);

}  // namespace mlbuild::cli
