#pragma once

#include "engine/build_context.h"

namespace mlbuild {

/// For `mlbuild accept`: the record that gives a job the result of the target's last run, with its sources
/// stored. Throws unless those are all that differs. Warns in the report of edits that may break the step.
RunDetails accepted_run(TargetReport& report, const Job& job, Platform& platform, Cache& cache,
                        const BuildContext& context);

}  // namespace mlbuild
