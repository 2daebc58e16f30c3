#pragma once

#include "engine/context.h"

namespace mlbuild {

/// Every way in which an action differs from an earlier manifest, with old and new values.
Strings manifest_differences(const Manifest& before, const Action& action, Store& store);

}  // namespace mlbuild
