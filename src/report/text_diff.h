#pragma once

#include <string>

namespace mlbuild {

/// A unified diff, without its file headers. Empty if the two are equal, or if either is binary.
std::string text_diff(const std::string& before, const std::string& after);

}  // namespace mlbuild
