#pragma once

#include <string>

#include "base/text.h"

namespace mlbuild {

/// Those of `texts`, none of which is empty, that a file of any size holds.
Strings find_texts(const std::string& file, const Strings& texts);

}  // namespace mlbuild
