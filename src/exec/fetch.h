#pragma once

#include "exec/job.h"
#include "store/store.h"

namespace mlbuild {

/// Does the work of a `fetch` target. Its checksum decides the result, so it needs no sandbox.
Attempt run_fetch(const Job& job, Store& store);

}  // namespace mlbuild
