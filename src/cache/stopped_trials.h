#pragma once

#include "cache/cache.h"

// The store remembers a trial that was stopped early, so that its sweep does not run it again. The record has
// no outputs, and lies under a key of its own, which no lookup for a result asks for. Each job has a
// `stop_rule`.
namespace mlbuild {

/// After `end_record`. Gives the result as it is stored.
Result put_stopped_trial(const Job& job, RunRecord record, Store& store);

/// One that holds for the job, by the same evidence as a result.
std::optional<RunRecord> find_stopped_trial(const Job& job, Platform& platform, Cache& cache, Store& store);

}  // namespace mlbuild
