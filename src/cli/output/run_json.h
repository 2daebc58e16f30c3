#pragma once

#include "cli/output/json_output.h"
#include "lineage/trace.h"

// Runs as the commands' --json gives them; docs/reference/lineage.md lists the members.
namespace mlbuild::cli {

Json run_summary_json(const StoredRun& run);

/// The summary with reasons, facts, inputs, outputs and manifest.
Json run_json(const TracedRun& traced);

Json host_inputs_json(const ObservedInputs& inputs);

}  // namespace mlbuild::cli
