#pragma once

#include <string_view>

namespace mlbuild {

/// Whether a version is outside a range of pip's or conda's, such as `>=1.2,<2` or `3.12.*`. Only plain
/// release numbers are compared: a clause with anything else, such as `1.0rc1`, excludes nothing.
bool is_outside_range(std::string_view version, std::string_view range);

}  // namespace mlbuild
