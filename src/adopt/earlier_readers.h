#pragma once

#include "engine/engine.h"

namespace mlbuild::adopt {

/// Makes each of `others` whose last run read the workspace's own copy of an output of the new target depend
/// on that output instead, by editing its table. Says what it did, and what it could not do.
Strings wire_earlier_readers(const Target& added, const Graph& others, const Workspace& workspace,
                             Engine& engine);

}  // namespace mlbuild::adopt
