#pragma once

#include "environment/host/access.h"
#include "execution/job.h"
#include "workspace/workspace_reader.h"

// The files that an observed step is shown lazily. They are read from the disk only as far as its inputs name
// them.
namespace mlbuild {

/// The job's readable files, and those lazy ones that the inputs concern as they are now. An entry has a
/// digest only if its bytes count.
std::shared_ptr<const Tree> tree_shown(const Job& job, const ObservedInputs& inputs);

/// A lazy file or folder that the step used, and that has changed since `since_ns`; empty if there is none.
std::string changed_lazy_file(const Job& job, const ObservedInputs& inputs, const Trace& trace,
                              int64_t since_ns);

/// What has to be read again to know that `tree_shown` would give the same.
RecordedReads lazy_reads(const Job& job, const ObservedInputs& inputs, const Workspace& workspace);

}  // namespace mlbuild
