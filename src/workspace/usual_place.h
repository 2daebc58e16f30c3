#pragma once

#include "action/run_record.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// Where the workspace may still have a run's input, or the output of a target; empty if nowhere.
std::string usual_place(const UsedInput& input, const Workspace& workspace);
std::string usual_place(const RunRecord& record, const MadeOutput& output, const Workspace& workspace);

}  // namespace mlbuild
