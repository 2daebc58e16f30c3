#pragma once

#include "store/store.h"
#include "worker/job.h"

namespace mlbuild {

/// Does the work of a `fetch` target. Its checksum decides the result, so it needs no sandbox.
Attempt run_fetch(const Job& job, Store& store);

}  // namespace mlbuild
