#pragma once

#include "execution/outcome.h"
#include "worker/staging/step_folder.h"

namespace mlbuild {

/// After a step has succeeded, brings its outputs to their places in its folder, in a shape that can be
/// stored. An output that is unwritten or empty there is taken from the working folder. A link to the step's
/// inputs or to what else it wrote becomes a copy; any other link that would end with the step is dropped, as
/// are sockets and pipes. The outcome gets warnings, and a fact for each glob's match.
void collect_outputs(const Action& action, const StepFolder& step, Outcome& outcome);

}  // namespace mlbuild
