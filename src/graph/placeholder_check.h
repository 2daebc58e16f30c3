#pragma once

#include "graph/target.h"

namespace mlbuild {

/// Throws a declaration error for a placeholder that names nothing, or whose value could not be
/// passed on unchanged where it stands.
void check_placeholders(const Target& target);

}  // namespace mlbuild
