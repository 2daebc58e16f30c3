#include "table/charset.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>

#include "step/context.h"
#include "step/error.h"
#include "table/text.h"

namespace mlbuild::trainer {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

class Decoder {
 public:
  explicit Decoder(const std::string& encoding) : converter_(iconv_open("UTF-8", encoding.c_str())) {
    if (reinterpret_cast<intptr_t>(converter_) == -1) {
      throw Error(
          R"(the encoding "{}" is unknown; use a name of iconv's, such as utf-8, latin1, cp1251 or gbk)",
          encoding);
    }
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { iconv_close(converter_); }

  /// Moves `bytes` to the end of `text`, up to the first that are not a character. Returns whether all were.
  bool decode(std::string_view& bytes, std::string& text) {
    char* in = const_cast<char*>(bytes.data());
    size_t left = bytes.size();
    convert(&in, &left, text);
    // Some encodings hold back a letter until they know that no accent follows.
    convert(nullptr, nullptr, text);
    bytes.remove_prefix(bytes.size() - left);
    return bytes.empty();
  }

 private:
  void convert(char** in, size_t* left, std::string& text) {
    std::array<char, 1 << 16> buffer;
    for (bool is_full = true; is_full;) {
      char* out = buffer.data();
      size_t room = buffer.size();
      is_full = iconv(converter_, in, left, &out, &room) == static_cast<size_t>(-1) && errno == E2BIG;
      text.append(buffer.data(), out);
    }
  }

  iconv_t converter_;
};

/// The number of the line on which `text` ends.
int64_t last_line(std::string_view text) {
  return 1 + std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
}

std::string from_named(std::string_view bytes, const std::string& encoding, const std::string& file_name) {
  // iconv would take an empty name for the locale's encoding.
  if (encoding.empty()) {
    throw Error("param encoding is empty");
  }
  std::string text;
  if (!Decoder(encoding).decode(bytes, text)) {
    throw Error("{}: line {} is not in {}; correct the param encoding", file_name, last_line(text), encoding);
  }
  return text;
}

std::string from_utf16(std::string_view bytes, const std::string& encoding) {
  Decoder decoder(encoding);
  std::string text;
  // Half a surrogate pair is replaced. A lone last byte, which `echo >> file` leaves, is dropped.
  while (!decoder.decode(bytes, text) && bytes.size() >= 2) {
    text += "\uFFFD";
    bytes.remove_prefix(2);
  }
  return text;
}

/// Keeps what is valid UTF-8, and reads other bytes as Windows-1252: appending to a file can mix the two.
std::string from_utf8_or_windows_1252(std::string_view bytes, const std::string& file_name) {
  std::string text(take_utf8(bytes));
  if (bytes.empty()) {
    return text;
  }
  warn(fmt::format(
      "{}: line {} is not UTF-8, so Windows-1252 was assumed; save the file as UTF-8, or set the param "
      "encoding, such as \"cp1252\" or \"cp1251\"",
      file_name, last_line(text)));
  Decoder windows("CP1252");
  // Windows gives the five bytes that its code page leaves out their meaning in Latin-1.
  Decoder latin1("ISO-8859-1");
  while (!bytes.empty()) {
    std::string_view byte = bytes.substr(0, 1);
    if (!windows.decode(byte, text)) {
      latin1.decode(byte, text);
    }
    bytes.remove_prefix(1);
    text += take_utf8(bytes);
  }
  return text;
}

/// Whether most of the first bytes at even (`parity` 0) or odd offsets are zero, as in Latin text in UTF-16.
bool mostly_zero(std::string_view bytes, size_t parity) {
  const size_t size = std::min<size_t>(bytes.size(), 256);
  size_t zeros = 0;
  for (size_t offset = parity; offset < size; offset += 2) {
    zeros += bytes[offset] == '\0' ? 1 : 0;
  }
  return 4 * zeros > size;
}

}  // namespace

std::string decode_text(std::string_view bytes, const std::optional<std::string>& encoding,
                        const std::string& file_name) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0") ||
      bytes.starts_with("PAR1\x15")) {
    throw Error("{} is a workbook, an archive or a Parquet file, not text; save the table as CSV", file_name);
  }
  std::string text;
  if (encoding) {
    text = from_named(bytes, *encoding, file_name);
  } else if (bytes.starts_with("\xFF\xFE") || mostly_zero(bytes, 1)) {
    text = from_utf16(bytes, "UTF-16LE");
  } else if (bytes.starts_with("\xFE\xFF") || mostly_zero(bytes, 0)) {
    text = from_utf16(bytes, "UTF-16BE");
  } else {
    text = from_utf8_or_windows_1252(bytes, file_name);
  }
  if (const size_t zero = text.find('\0'); zero != std::string::npos) {
    throw Error(
        "{}: line {} has a NUL byte, so the file is damaged, is not text, or needs the param encoding; save "
        "the table as CSV in UTF-8",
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
