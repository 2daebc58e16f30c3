#pragma once

#include "cache/cache.h"

namespace mlbuild {

/// For `mlbuild accept`: the record that gives a job the result of the target's last run, with its sources
/// stored. Throws unless those are all that differs.
RunDetails accepted_run(const Job& job, const std::optional<RunRecord>& last, Executor& executor,
                        Cache& cache, Store& store);

}  // namespace mlbuild
