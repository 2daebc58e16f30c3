#pragma once

#include "execution/outcome.h"

// Makes the record of a run from its job and its outcome, and stores it.
namespace mlbuild {

/// What is known of a job's run before it starts, wherever that is.
RunRecord begin_record(const Job& job);

/// Adds what the job used through `may_read`, of its own tree unless it was `shown` another.
void note_files_read(const Job& job, const ObservedInputs& inputs, RunRecord& record,
                     const Tree* shown = nullptr);

/// Completes the record. After a success or an early stop it also stores the log, the history and the host
/// inputs, and then the result, if that is reusable. The caller holds the job's lock.
void end_record(const Job& job, Outcome& outcome, Store& store, RunRecord& record);

}  // namespace mlbuild
