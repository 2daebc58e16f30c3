#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace mlbuild {

/// Parses JSON that may hold a bare NaN or Infinity, which become strings. Bad text gives a discarded value.
nlohmann::json parse_python_json(std::string_view text);

}  // namespace mlbuild
