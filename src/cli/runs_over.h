#pragma once

#include "cli/command.h"
#include "lineage/run_search.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {

/// Prints the answer to `runs --over`, for the runs that `search` finds, and returns the exit status.
int list_run_groups(const Workspace& workspace, const Arguments& arguments, RunSearch search);

}  // namespace mlbuild::cli
