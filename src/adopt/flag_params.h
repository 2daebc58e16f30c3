#pragma once

#include "import/draft.h"

namespace mlbuild::adopt {

/// Makes a param of each `--name value`, `--name=value` and `name=value` in the target's command. The command
/// then gets the same words as before.
void declare_flags(import::DraftTarget& target);

}  // namespace mlbuild::adopt
