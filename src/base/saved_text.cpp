#include "base/saved_text.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "formats/charset.h"

namespace mlbuild {

std::string plain_text(std::string bytes, std::string_view name) {
  if (formats::has_utf16_mark(bytes)) {
    std::optional<formats::Utf8Text> converted = formats::to_utf8(bytes, "UTF-16");
    if (!converted) {
      throw system_failure("convert text from", "UTF-16");
    }
    bytes = std::move(converted->text);
    if (!converted->is_whole) {
      const std::string line = std::to_string(1 + std::ranges::count(bytes, '\n'));
      throw usage_error(printable(name) + " starts as UTF-16, but line " + line + " is not",
                        "save it as UTF-8");
    }
  }
  bytes.erase(0, bytes.starts_with(formats::kUtf8Mark) ? formats::kUtf8Mark.size() : 0);
  return contains(bytes, "\r") ? replace_all(replace_all(bytes, "\r\n", "\n"), "\r", "\n") : std::move(bytes);
}

}  // namespace mlbuild
