#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mlbuild {

std::string base64_of(std::string_view bytes);

/// Nothing if the text is not padded base64.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace mlbuild
