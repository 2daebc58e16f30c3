#pragma once

#include "engine/expansion.h"

namespace mlbuild {

/// The shares of a target with `each`, whose whole job has no result. Its own result is their union, and is
/// cached too, so that a build with nothing to do looks at no share.
std::unique_ptr<Expansion> expand_each(TargetBuilder& builder, const Task& task,
                                       std::unique_ptr<PendingJob> whole);

}  // namespace mlbuild
