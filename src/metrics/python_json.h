#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>

namespace mlbuild {

/// Parses JSON that may hold a bare NaN or Infinity, which become strings. Bad text gives a discarded value.
nlohmann::json parse_python_json(std::string_view text);

/// A number, or a string that spells one.
std::optional<double> json_number(const nlohmann::json& value);

}  // namespace mlbuild
