#include "base/saved_text.h"

#include <iconv.h>

#include <cstdint>

#include "base/error.h"
#include "base/text.h"

namespace mlbuild {
namespace {

/// `bytes` starts with a byte order mark. A stray surrogate comes out as bad UTF-8, which the parser reports.
std::string from_utf16(std::string bytes) {
  std::string text(2 * bytes.size(), '\0');
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw system_failure("convert text from", "UTF-16");
  }
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  // A lone last byte, which `echo >> file` leaves, is dropped.
  while (iconv(converter, &in, &in_left, &out, &out_left) == static_cast<size_t>(-1) && in_left >= 2) {
    *out++ = '\xFF';
    --out_left;
    in += 2;
    in_left -= 2;
  }
  iconv_close(converter);
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace

std::string plain_text(std::string bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    bytes = from_utf16(std::move(bytes));
  }
  bytes.erase(0, bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  return contains(bytes, "\r") ? replace_all(replace_all(bytes, "\r\n", "\n"), "\r", "\n") : std::move(bytes);
}

}  // namespace mlbuild
