#include "base/saved_text.h"

#include <cstdint>

#include "base/text.h"

namespace mlbuild {
namespace {

void append_utf8(std::string& text, uint32_t code) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((trailing == 0 ? 0 : 0xFF80 >> trailing) | code >> (6 * trailing));
  for (int shift = 6 * (trailing - 1); shift >= 0; shift -= 6) {
    text += static_cast<char>(0x80 | (code >> shift & 0x3F));
  }
}

/// `bytes` starts with a byte order mark. A stray surrogate comes out as bad UTF-8, which the parser reports.
std::string from_utf16(std::string_view bytes) {
  const size_t high = bytes[0] == '\xFE' ? 0 : 1;
  const auto unit = [&](size_t at) -> uint32_t {
    return static_cast<uint8_t>(bytes[at + high]) << 8 | static_cast<uint8_t>(bytes[at + 1 - high]);
  };
  std::string text;
  for (size_t at = 2; at + 1 < bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if (code >> 10 == 0x36 && at + 3 < bytes.size() && unit(at + 2) >> 10 == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

std::string plain_text(std::string bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    bytes = from_utf16(bytes);
  }
  bytes.erase(0, bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  return contains(bytes, "\r") ? replace_all(replace_all(bytes, "\r\n", "\n"), "\r", "\n") : std::move(bytes);
}

}  // namespace mlbuild
