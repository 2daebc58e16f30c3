#pragma once

#include "cli/registry_access.h"
#include "lineage/annotations.h"
#include "team/receiver.h"

// The team's runs, for commands that build nothing.
namespace mlbuild::cli {

/// Brings in what is new. An error names the cache.
team::Receipt receive_team_runs(RegistryAccess& access, bool again = false);

/// The same, for a search that must be complete. All trouble is among its faults.
team::Receipt import_all_team_runs(const Workspace& workspace);

/// For a cache without a list of runs, which a slip of the pen looks like.
std::string empty_list_text(const Workspace& workspace);

/// Records a tag or a note, and sends it to the team. If the cache is down, it says so and sends it later.
void annotate(const Workspace& workspace, Annotation annotation);

/// Brings into the store, as far as the shared cache has it, the code of these runs and of those upstream.
void fetch_team_code(const Workspace& workspace, Lineage& lineage, const RunNumbers& runs);

/// The same for a run's log, or for one file of its code or outputs.
void fetch_run_file(const Workspace& workspace, RunNumber run, const Digest& file);

}  // namespace mlbuild::cli
