#pragma once

#include "evidence/change.h"
#include "execution/job.h"
#include "store/store.h"

namespace mlbuild {

/// Every way in which a job's action differs from an earlier manifest, with old and new values.
Changes manifest_changes(const Manifest& before, const Job& job, Store& store);

}  // namespace mlbuild
