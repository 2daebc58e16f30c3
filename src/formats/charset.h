#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mlbuild::formats {

inline constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

inline bool has_utf16_mark(std::string_view bytes) {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
}

struct Utf8Text {
  std::string text;
  bool is_whole;  ///< If not, the text stops at the first bytes that are not in the encoding.
};

/// Converts from an encoding that has one of iconv's names. Gives nothing for any other name.
std::optional<Utf8Text> to_utf8(std::string_view bytes, const std::string& encoding);

}  // namespace mlbuild::formats
