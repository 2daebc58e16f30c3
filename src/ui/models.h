#pragma once

#include "lineage/lineage.h"
#include "workspace/workspace.h"

namespace mlbuild::ui {

/// The registered versions, as a list of `Model` of page/source.js. `lineage` may be null.
std::string models_json(const Workspace& workspace, Lineage* lineage);

/// A list of `Gate`: those that are declared today, with what was recorded for a run of that target.
std::string gates_json(const Workspace& workspace, Lineage& lineage, RunNumber run, const std::string& label);

}  // namespace mlbuild::ui
