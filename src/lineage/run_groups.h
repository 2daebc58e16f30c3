#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/statistics.h"
#include "lineage/run_versions.h"

namespace mlbuild {

/// Finished runs of one target that differ only in the params that are averaged over, such as a seed.
struct RunGroup {
  std::string target;
  int version = 1;  ///< Of the code and data. It counts from 1 for each target, oldest first.

  /// Name to JSON text, upstream too. A name on which targets disagree is LABEL.NAME.
  std::map<std::string, std::string> params;

  RunNumbers runs;                          ///< For each seed its latest run, oldest first.
  std::map<std::string, Estimate> metrics;  ///< Over the runs that have each.
};

/// Leaves out the runs that have none of the params that `versions` averages over. The groups are sorted by
/// target, and then oldest first.
std::vector<RunGroup> group_runs(Lineage& lineage, RunVersions& versions, RunNumbers runs);

}  // namespace mlbuild
