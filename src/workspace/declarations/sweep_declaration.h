#pragma once

#include "workspace/declarations/package_set.h"

namespace mlbuild {

/// Checks the params of a `sweep` target and gives it its plan, with the sources, inputs and outputs
/// of its template.
void interpret_sweep(DeclaredTarget& sweep, PackageSet& packages);

}  // namespace mlbuild
