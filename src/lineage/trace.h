#pragma once

#include <cstddef>
#include <vector>

#include "lineage/lineage.h"

namespace mlbuild {

/// A run, with the runs that it came from.
struct TracedRun {
  StoredRun run;
  RunNumbers producers;  ///< For each of its inputs; 0 for a source, or if the run is unknown here.
  RunNumbers continues;  ///< The known runs whose checkpoint it started from.
  size_t depth = 0;      ///< Steps from the start of the trace, along the way by which it was first reached.
};

enum class Direction { Upstream, Downstream };

/// If an input's producer is unknown here, a run that made the same content stands in for it.
TracedRun trace_run(Lineage& lineage, RunNumber number);

/// Whether the lineage has the run with that id, and every run that it came from.
bool has_whole_lineage(Lineage& lineage, const std::string& id);

/// The `starts` and all that they came from, or all that came from them: each run once, depth first.
/// Downstream errs on the side of listing: it also follows the same bytes from another run of a target.
std::vector<TracedRun> trace(Lineage& lineage, const RunNumbers& starts, Direction direction);

}  // namespace mlbuild
