#pragma once

#include "environment/host/installations.h"
#include "execution/outcome.h"
#include "worker/staging/staged_files.h"

namespace mlbuild {

/// Moves the outputs that a step left in its folder into the store, and adds them to the outcome. Throws, and
/// moves nothing, if one is missing or of the wrong kind.
/// If an output holds the path of a Python installation that the step used, the host inputs are pinned to it.
/// An observed step needs `is_staged`: all else that it wrote in the workspace becomes unnamed outputs.
void store_outputs(const Action& action, const std::string& folder, Store& store, Outcome& outcome,
                   const Installations& present = {}, const StagedTest& is_staged = {});

}  // namespace mlbuild
