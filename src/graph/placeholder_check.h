#pragma once

#include "graph/target.h"

namespace mlbuild {

/// Throws a declaration error for a placeholder that names nothing, or whose value could not be
/// passed on unchanged where it stands, and for a misspelled one that keeps a value from the step.
void check_placeholders(const Target& target);

/// Hints for a step that failed: one for each `{{params.x}}` or `${params.x}`, and the same for inputs and
/// outputs, in the command or `env`.
Strings misspelled_placeholders(const Target& target);

}  // namespace mlbuild
