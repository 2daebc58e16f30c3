#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mlbuild {

/// What is wrong with a `scrape` pattern; empty if nothing is.
std::string scrape_pattern_problem(const std::string& pattern);

/// The number in the pattern's group, at its last match that holds one. `^` and `$` match at each line.
std::optional<double> scrape_last(std::string_view log, const std::string& pattern);

}  // namespace mlbuild
