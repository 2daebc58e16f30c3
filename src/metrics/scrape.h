#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace mlbuild {

/// What is wrong with a `scrape` pattern; empty if nothing is.
std::string scrape_pattern_problem(const std::string& pattern);

/// Calls `visit` with the number at each match of the pattern's group. A number is read whole, even if the
/// group takes only a part of it, and so are later values that the group is too narrow for, such as `nan`.
/// `^` and `$` match at each line. Returns why the log gives no final value, or nothing if it gives one.
std::string scrape(std::string_view log, const std::string& pattern,
                   const std::function<void(double)>& visit);

/// A `scrape` line for a loss that the log prints; empty if it prints none.
std::string suggest_scrape(std::string_view log);

}  // namespace mlbuild
