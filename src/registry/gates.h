#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/target.h"
#include "lineage/lineage.h"
#include "workspace/workspace.h"

// Which gates stand between a run and the registry. docs/registry.md gives the rule.
namespace mlbuild {

/// What judging needs of the engine.
struct GateEngine {
  /// A target's result for today's sources, if the cache has it. Without it, only recorded runs count.
  std::function<std::optional<Result>(const Label&)> cached_result;
  /// The gates of a target that a result misses, in words.
  std::function<Strings(const Target&, Result)> missed_gates;
};

/// Judges a run by the gates that are declared today on `labels`, the targets whose result it is, and on the
/// targets below those. It runs nothing. Throws if one is missed, and else returns notes on what was not
/// judged.
Strings require_gates(const Workspace& workspace, Lineage& lineage, const StoredRun& run,
                      const Strings& labels, const GateEngine& engine);

/// A version has to come from the sources that its provenance names, which an accepted result does not.
Error accepted_result_error(const std::string& label);

/// Throws that for the run, or for one upstream of it.
void require_nothing_accepted(Lineage& lineage, RunNumber run);

}  // namespace mlbuild
