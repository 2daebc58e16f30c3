#pragma once

#include "environment/installations.h"
#include "worker/outcome.h"

namespace mlbuild {

/// Moves the outputs that a step left in its folder into the store, and adds them to the outcome. Throws, and
/// moves nothing, if one is missing or of the wrong kind. Says whether a folder among them is empty.
/// If an output holds the path of a Python installation that the step used, the host inputs are pinned to it.
bool store_outputs(const Action& action, const std::string& folder, Store& store, Outcome& outcome,
                   const Installations& present = {});

}  // namespace mlbuild
