#include "table/charset.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>
#include <memory>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// The number of the line on which `text` ends.
int64_t last_line(std::string_view text) {
  return 1 + std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
}

std::string to_utf8(std::string_view bytes, const std::string& encoding, const std::string& file_name) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw Error(
        R"(the encoding "{}" is unknown; use a name of iconv's, such as utf-8, latin1, cp1251 or gbk)",
        encoding);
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
  std::string text(buffer.get(), out);
  if (in_left > 0) {
    throw Error(
        "{}: line {} is not in {}; save the file as UTF-8, or set the param encoding to the one that it has, "
        "such as \"cp1252\" (Western Windows), \"cp1251\" (Cyrillic) or \"shift_jis\"",
        file_name, last_line(text), encoding);
  }
  return text;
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
  const bool is_marked_utf16 = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  std::string text = to_utf8(bytes, encoding.value_or(is_marked_utf16 ? "UTF-16" : "UTF-8"), file_name);
  if (const size_t zero = text.find('\0'); zero != std::string::npos) {
    throw Error(
        "{}: line {} has a NUL byte, so the file is damaged, is not text, or needs the param encoding, such "
        "as \"utf-16le\"; or save the table as CSV in UTF-8",
        file_name, last_line(std::string_view(text).substr(0, zero)));
  }
  if (text.starts_with(kByteOrderMark)) {
    text.erase(0, kByteOrderMark.size());
  }
  // DOS programs end a file with Ctrl-Z.
  if (text.ends_with('\x1A')) {
    text.pop_back();
  }
  return text;
}

}  // namespace mlbuild::trainer
