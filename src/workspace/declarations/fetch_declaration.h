#pragma once

#include "graph/target.h"

namespace mlbuild {

/// Checks the params of a `fetch` target, and gives its output the name and shape that they imply.
void interpret_fetch(Target& target);

}  // namespace mlbuild
