#pragma once

#include <nlohmann/json.hpp>

#include <string>

namespace mlbuild {

/// Bytes that are not UTF-8 become U+FFFD.
inline std::string compact_text(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace mlbuild
