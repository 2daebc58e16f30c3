#pragma once

#include <string>

#include "exec/spawner.h"

namespace mlbuild {

/// Runs a job that was submitted to a far folder, and leaves its log, progress and outcome there. A job that
/// is interrupted leaves no outcome, as it may be requeued.
void run_far_job(const std::string& folder, const std::string& top, const std::string& job, Spawner& spawner);

}  // namespace mlbuild
