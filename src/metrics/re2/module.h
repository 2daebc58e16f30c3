#pragma once

#include <functional>
#include <string>
#include <string_view>

// The part of mlbuild that links RE2, which is loaded at its first use. RE2 brings some forty libraries
// along, and they would slow every start and every fork.

extern "C" {

/// The number of groups in the pattern; or -1, with `problem` set.
int mlbuild_re2_groups(const std::string& pattern, std::string& problem);

/// Calls `visit` with the first group of each match.
void mlbuild_re2_matches(const std::string& pattern, std::string_view text,
                         const std::function<void(std::string_view)>& visit);
}
