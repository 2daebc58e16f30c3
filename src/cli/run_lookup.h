#pragma once

#include <string>

#include "lineage/lineage.h"
#include "workspace/workspace.h"

// From what the user typed to recorded runs. No declarations are read, so this works after a target is gone.
// What finds nothing throws a failure.
namespace mlbuild::cli {

Lineage open_lineage(const Workspace& workspace);

/// The label itself if it has a run or outputs, else those of its matrix members and sweep trials that do.
Strings recorded_labels(const Workspace& workspace, Lineage& lineage, const std::string& text);

/// Which of a label's runs is meant, where it has both.
enum class Prefer { LastRun, PresentOutputs };

/// `text` is a run's number, a run's id, or a label, which gives one run for each of its `recorded_labels`.
RunNumbers look_up_runs(const Workspace& workspace, Lineage& lineage, const std::string& text, Prefer prefer);

/// The same, but several runs are a usage error.
RunNumber look_up_run(const Workspace& workspace, Lineage& lineage, const std::string& text, Prefer prefer);

}  // namespace mlbuild::cli
