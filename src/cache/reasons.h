#pragma once

#include "execution/job.h"
#include "store/store.h"

namespace mlbuild {

/// Every way in which a job's action differs from an earlier manifest, with old and new values.
Strings manifest_differences(const Manifest& before, const Job& job, Store& store);

}  // namespace mlbuild
