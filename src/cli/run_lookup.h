#pragma once

#include <string>

#include "lineage/content_search.h"
#include "lineage/lineage.h"
#include "workspace/workspace.h"

// From what the user typed to recorded runs. No declarations are read, so this works after a target is gone.
// What finds nothing throws a failure.
namespace mlbuild::cli {

/// The lineage gets the runs of those `subjects` that are registered versions, even in a fresh clone.
Lineage open_lineage(const Workspace& workspace, const Strings& subjects = {});

/// The label itself if it has a run or outputs, else those of its matrix members and sweep trials that do.
Strings recorded_labels(const Workspace& workspace, Lineage& lineage, const std::string& text);

/// Which of a label's runs is meant, where it has both.
enum class Prefer { LastRun, PresentOutputs };

/// `text` is a run's number, id or tag, or a label, which gives one run for each of its `recorded_labels`.
RunNumbers look_up_runs(const Workspace& workspace, Lineage& lineage, const std::string& text, Prefer prefer);

/// The one run that the user's text names. Several are a usage error.
RunNumber look_up_run(const Workspace& workspace, Lineage& lineage, const std::string& text, Prefer prefer);

/// A build by its number; without one, the latest that is running, or else the latest.
int64_t look_up_build(Lineage& lineage, const std::string& text);

/// The builds with these numbers, in order and each once.
std::vector<int64_t> look_up_builds(Lineage& lineage, const Strings& texts);

/// Whether `text` is meant as a path, where a label or a run would do too.
bool names_file(Lineage& lineage, const std::string& text);

/// The outputs that have the content of that file or folder, the likeliest origin first.
std::vector<Sighting> look_up_makers(const Workspace& workspace, Lineage& lineage, const std::string& path);

/// The run that made a file or a target's outputs, or the one that is named.
RunNumber look_up_maker(const Workspace& workspace, Lineage& lineage, const std::string& text);

/// Reads the workspace's store without changing it.
BlobReader small_blob_reader(const Workspace& workspace);

}  // namespace mlbuild::cli
