#pragma once

#include <string_view>

#include "base/value.h"

namespace mlbuild {

/// Gives each float in `value` the last zeros that it has in `text`, from which it was read, as the version
/// 3.10 is not 3.1. Without a text, each float gets its shortest spelling.
Value with_spelling(Value value, std::string_view text = {});

}  // namespace mlbuild
