#pragma once

#include <functional>
#include <vector>

#include "graph/target.h"
#include "lineage/lineage.h"
#include "workspace/workspace.h"

// Which gates stand between a run and the registry. docs/reference/registry.md gives the rule.
namespace mlbuild {

/// The gated targets downstream of `labels` that test their outputs, and not another model. Throws if some
/// of the workspace's declarations cannot be read.
std::vector<Label> gated_tests_of(const Workspace& workspace, const Strings& labels);

/// The gates of a target that a result misses, in words.
using MissedGates = std::function<Strings(const Target&, Result)>;

/// Checks a recorded run against the gates that are declared today on `labels`, the targets whose result it
/// is, and on their gated tests. It runs nothing. Throws if a gate is missed or has no value.
void require_gates(const Workspace& workspace, Lineage& lineage, const StoredRun& run, const Strings& labels,
                   const MissedGates& missed_gates);

/// Calls `visit` for the run's own target and for each of its gated tests, with what that recorded for the
/// run, or null if it never ran on it.
void visit_gated_results(const Workspace& workspace, Lineage& lineage, const StoredRun& run,
                         const std::string& label,
                         const std::function<void(const Target&, const Result*)>& visit);

/// Says which gates downstream of a run are missed and do not count; empty if there are none.
std::string note_of_other_gates(const Workspace& workspace, Lineage& lineage, const StoredRun& run,
                                const Strings& labels, const MissedGates& missed_gates);

/// A version has to come from the sources that its provenance names, which an accepted result does not.
Error accepted_result_error(const std::string& label);

/// Throws that for the run, or for one upstream of it.
void require_nothing_accepted(Lineage& lineage, RunNumber run);

}  // namespace mlbuild
