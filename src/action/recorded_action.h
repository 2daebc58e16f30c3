#pragma once

#include "action/run_record.h"

namespace mlbuild {

/// The action that a run's record holds. A record of the first release has none, and it is then read from the
/// manifest and the facts. Throws if it names a place outside the step's folders.
Action action_of(const RunRecord& record);

}  // namespace mlbuild
