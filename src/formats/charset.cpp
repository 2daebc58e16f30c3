#include "formats/charset.h"

#include <iconv.h>

#include <memory>

namespace mlbuild::formats {

std::optional<Utf8Text> to_utf8(std::string_view bytes, const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return std::nullopt;
  }
  const std::unique_ptr<void, int (*)(iconv_t)> owner(converter, iconv_close);
  // No character takes more than four bytes in UTF-8.
  size_t out_left = 4 * bytes.size();
  const auto buffer = std::make_unique_for_overwrite<char[]>(out_left);
  char* in = const_cast<char*>(bytes.data());
  char* out = buffer.get();
  size_t in_left = bytes.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  // Some encodings hold back a letter until they know that no accent follows.
  iconv(converter, nullptr, nullptr, &out, &out_left);
  return Utf8Text{{buffer.get(), out}, in_left == 0};
}

}  // namespace mlbuild::formats
