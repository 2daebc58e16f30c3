#pragma once

#include "worker/outcome.h"

namespace mlbuild {

/// Moves the outputs that a step left in its folder into the store, and adds them to the outcome. Throws, and
/// moves nothing, if one is missing or of the wrong kind. Says whether a folder among them is empty.
bool store_outputs(const Action& action, const std::string& folder, Store& store, Outcome& outcome);

}  // namespace mlbuild
