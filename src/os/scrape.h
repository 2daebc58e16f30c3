#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace mlbuild {

/// What is wrong with a `scrape` pattern; empty if nothing is.
std::string scrape_pattern_problem(const std::string& pattern);

/// Calls `visit` with the number in the pattern's group, at each match that holds one. `^` and `$` match at
/// each line.
void scrape(std::string_view log, const std::string& pattern, const std::function<void(double)>& visit);

}  // namespace mlbuild
