#pragma once

#include <string>

#include "base/text.h"

namespace mlbuild {

/// The texts that a file of any size holds. None of them may be empty.
Strings find_texts(const std::string& file, const Strings& texts);

}  // namespace mlbuild
