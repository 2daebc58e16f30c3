#pragma once

#include <string>

#include "os/variables.h"
#include "sandbox/spawner.h"

namespace mlbuild {

/// Runs a job that was submitted to a remote folder, and leaves its log, progress and outcome there. A job
/// that is interrupted leaves no outcome, as it may be requeued.
void run_remote_job(const std::string& folder, const std::string& top, const std::string& name,
                    Spawner& spawner, const Variables& variables);

}  // namespace mlbuild
