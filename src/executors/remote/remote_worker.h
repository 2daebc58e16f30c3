#pragma once

#include <string>

#include "executors/remote/protocol.h"
#include "os/process/variables.h"
#include "sandbox/spawner.h"

namespace mlbuild {

/// Runs a job that was submitted to a remote folder, and leaves its log, progress and outcome there. A job
/// that is interrupted leaves no outcome, as it may be requeued.
void run_remote_job(const std::string& folder, const std::string& top, const std::string& name,
                    Spawner& spawner, const Variables& variables);

/// Runs a node other than 0, which srun has started.
void run_other_node(const std::string& folder, const std::string& top, const std::string& name,
                    Spawner& spawner, const Variables& variables);

/// Waits until that many of the machine's GPUs are free. Jobs know of each other only through the locks.
Strings take_gpus(size_t count, const std::string& folder, const Variables& variables,
                  std::vector<FileLock>& locks);

/// Calls `run`, and stores the result here too, so that a longer training can start from its checkpoint.
void run_and_store(const Job& job, Store& store, const std::function<Outcome()>& run, JobEnd& end);

}  // namespace mlbuild
