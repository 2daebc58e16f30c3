#pragma once

#include "environment/host/access.h"
#include "execution/outcome.h"

// A share of `each` sees only its own files. Its record names what else it looked for in its inputs, so
// that each build can check, on a hit too, that no other share has such a file.
namespace mlbuild {

/// Does nothing unless the action is a share's. `folder` is the step's, as the step saw it.
void note_missed_lookups(const Action& action, const Trace& trace, std::string_view folder, bool has_failed,
                         Outcome& outcome);

/// The paths inside that input for which a share looked in vain.
Strings missed_lookups(const RunRecord& record, const std::string& input);

}  // namespace mlbuild
