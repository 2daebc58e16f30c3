#pragma once

#include "executors/multinode/nodes.h"

// A step on several of Slurm's nodes. The batch script's worker is node 0, and starts the others with srun.
namespace mlbuild {

/// `command` makes a worker that calls `join_slurm_nodes`.
Outcome run_on_slurm_nodes(const Job& job, const Strings& command, JobListener& listener, Worker& worker);

void join_slurm_nodes(const Job& job, Worker& worker);

}  // namespace mlbuild
