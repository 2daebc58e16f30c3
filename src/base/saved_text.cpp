#include "base/saved_text.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>

#include "base/error.h"
#include "base/text.h"

namespace mlbuild {
namespace {

/// `bytes` starts with a byte order mark.
std::string from_utf16(std::string bytes, std::string_view name) {
  std::string text(2 * bytes.size(), '\0');
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw system_failure("convert text from", "UTF-16");
  }
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  if (in_left > 0) {
    const std::string line = std::to_string(1 + std::ranges::count(text, '\n'));
    throw usage_error(printable(name) + " starts as UTF-16, but line " + line + " is not",
                      "save it as UTF-8");
  }
  return text;
}

}  // namespace

std::string plain_text(std::string bytes, std::string_view name) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    bytes = from_utf16(std::move(bytes), name);
  }
  bytes.erase(0, bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  return contains(bytes, "\r") ? replace_all(replace_all(bytes, "\r\n", "\n"), "\r", "\n") : std::move(bytes);
}

}  // namespace mlbuild
