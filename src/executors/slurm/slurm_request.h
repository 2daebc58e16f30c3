#pragma once

#include <algorithm>
#include <cstdint>

#include "workspace/settings/settings.h"

namespace mlbuild {

/// What an executor's partition offers to jobs.
struct SlurmPartition {
  int least_cpus = 0;
  int most_cpus = 0;
  int most_gpus = 0;  ///< Of the executor's type.
  int nodes = 0;
  int64_t minutes = 0;  ///< The time limit; 0 for none.
  bool is_only_this_machine = true;

  int64_t allowed_minutes(int64_t wanted) const { return minutes > 0 ? std::min(wanted, minutes) : wanted; }

  /// Asks Slurm. Throws if it has no nodes.
  static SlurmPartition read(const ExecutorSettings& settings);
};

/// What a job needs of each node.
struct SlurmRequest {
  int nodes = 1;
  int cpus = 1;
  int gpus = 0;
  uint64_t memory = 0;
  int64_t minutes = 0;
  Strings secrets;  ///< Their names.

  /// For sbatch, after the executor's own flags and in keeping with them.
  Strings flags(const ExecutorSettings& settings) const;
};

}  // namespace mlbuild
