#pragma once

#include "sandbox/spawner.h"

namespace mlbuild {

/// The life of a pod's container. It gives 0 once the job's outcome is in the shared cache, whatever that is.
int run_pod(Spawner& spawner);

}  // namespace mlbuild
