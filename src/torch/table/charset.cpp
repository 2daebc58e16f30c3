#include "table/charset.h"

#include <algorithm>
#include <cstdint>

#include "formats/charset.h"
#include "step/error.h"

namespace mlbuild::trainer {
namespace {

/// The number of the line on which `text` ends.
int64_t last_line(std::string_view text) {
  return 1 + std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
}

}  // namespace

std::string decode_text(std::string_view bytes, const std::optional<std::string>& encoding,
                        const std::string& file_name) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0") ||
      bytes.starts_with("PAR1\x15")) {
    throw Error("{} is a workbook, an archive or a Parquet file, not text; save the table as CSV", file_name);
  }
  // iconv would take an empty name for the locale's encoding.
  if (encoding == "") {
    throw Error("param encoding is empty");
  }
  const std::string name = encoding.value_or(formats::has_utf16_mark(bytes) ? "UTF-16" : "UTF-8");
  std::optional<formats::Utf8Text> converted = formats::to_utf8(bytes, name);
  if (!converted) {
    throw Error(
        R"(the encoding "{}" is unknown; use a name of iconv's, such as utf-8, latin1, cp1251 or gbk)", name);
  }
  std::string text = std::move(converted->text);
  if (!converted->is_whole) {
    throw Error(
        "{}: line {} is not in {}; save the file as UTF-8, or set the param encoding to the one that it has, "
        "such as \"cp1252\" (Western Windows), \"cp1251\" (Cyrillic) or \"shift_jis\"",
        file_name, last_line(text), name);
  }
  if (const size_t zero = text.find('\0'); zero != std::string::npos) {
    throw Error(
        "{}: line {} has a NUL byte, so the file is damaged, is not text, or needs the param encoding, such "
        "as \"utf-16le\"; or save the table as CSV in UTF-8",
        file_name, last_line(std::string_view(text).substr(0, zero)));
  }
  if (text.starts_with(formats::kUtf8Mark)) {
    text.erase(0, formats::kUtf8Mark.size());
  }
  // DOS programs end a file with Ctrl-Z.
  if (text.ends_with('\x1A')) {
    text.pop_back();
  }
  return text;
}

}  // namespace mlbuild::trainer
