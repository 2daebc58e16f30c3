#pragma once

#include "evidence/recorded_read.h"
#include "execution/job.h"
#include "store/store.h"

// The order of files' modification times, which counts for a step whose code asks for times. `used` is what
// the step used under `may_read`, and null without that.
namespace mlbuild {

/// Before a run: the times to give the step. Null if none of the code that it is shown asks for any.
std::shared_ptr<const ShownTimes> times_to_show(const Job& job, Store& store);

/// After a run: the order that the step saw. Nothing if the code that it used asks for no times.
std::optional<FileOrder> order_seen(const Job& job, const ObservedInputs* used);

/// The order that such a step would see now. Throws if the store has lost the times of an input.
FileOrder order_now(const Job& job, const ObservedInputs* used, Store& store);

/// Stores the order, and names it in the record.
void record_order(const FileOrder& order, Store& store, RunRecord& record);

/// Times in the order that a run saw. Null if it asked for none, or if the store no longer has that order.
std::shared_ptr<const ShownTimes> times_to_repeat(const RunRecord& record, Store& store);

/// Reads the times of the user's files behind `order_now`. The second form repeats such a read.
RecordedRead read_own_times(const Job& job, const ObservedInputs* used);
RecordedRead read_own_times(const std::string& subject);

}  // namespace mlbuild
