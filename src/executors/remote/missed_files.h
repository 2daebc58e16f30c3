#pragma once

#include "environment/host/host_view.h"
#include "execution/outcome.h"

// A step on a cluster must not go on without a file that it would find on this machine.
namespace mlbuild {

/// The host inputs that a cluster can judge: all but the absent paths in and around the workspace.
ObservedInputs clusters_part(ObservedInputs inputs);

/// The paths outside the folders that every step sees which a run did not find, and this machine has.
Strings missed_outside(const ObservedInputs& inputs, const HostView& view);

/// The error for the first path that a run on a cluster missed. The paths that this machine lacks too become
/// host inputs, so that the result holds only until one appears.
std::optional<Error> check_missed(const Job& job, const HostView& view, Outcome& outcome);

}  // namespace mlbuild
