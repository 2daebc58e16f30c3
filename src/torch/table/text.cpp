#include "table/text.h"

#include <algorithm>
#include <array>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::array<std::string_view, 8> kSpaces = {" ",      "\t",     "\r",     "\n",
                                                     "\u00A0", "\u202F", "\u200B", kByteOrderMark};

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int trailing = code < 0x800 ? 1 : (code < 0x10000 ? 2 : 3);
  constexpr std::array<char32_t, 4> kLeads = {0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLeads[trailing] | code >> (6 * trailing));
  for (int index = trailing - 1; index >= 0; --index) {
    text += static_cast<char>(0x80 | (code >> (6 * index) & 0x3F));
  }
}

/// The length of the UTF-8 character at the start of `text`, or 0 if there is none.
size_t utf8_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) {
    return 1;
  }
  const size_t length = lead < 0xE0 ? 2 : (lead < 0xF0 ? 3 : 4);
  const auto continues = [](char byte) { return (byte & 0xC0) == 0x80; };
  const bool valid = lead >= 0xC2 && lead <= 0xF4 && text.size() >= length &&
                     std::ranges::all_of(text.substr(1, length - 1), continues);
  return valid ? length : 0;
}

/// Keeps what is valid UTF-8, and reads other bytes as Windows-1252: appending to a file can mix the two.
std::string from_utf8_or_windows_1252(std::string_view bytes) {
  // Windows-1252 differs from Unicode only in 0x80 to 0x9F.
  constexpr std::u16string_view kHighCodes = u"€\u0081‚ƒ„…†‡ˆ‰Š‹Œ\u008DŽ\u008F\u0090‘’“”•–—˜™š›œ\u009DžŸ";
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t length = utf8_length(bytes);
    if (length > 0) {
      text += bytes.substr(0, length);
    } else {
      const auto byte = static_cast<unsigned char>(bytes.front());
      append_utf8(text, byte < 0xA0 ? kHighCodes[byte - 0x80] : byte);
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

/// Removes the first character of `text`, and returns it.
char32_t take_character(std::string_view& text) {
  const size_t length = std::max<size_t>(utf8_length(text), 1);
  char32_t code = static_cast<unsigned char>(text.front()) & (length == 1 ? 0xFF : 0x7F >> length);
  for (const char byte : text.substr(1, length - 1)) {
    code = code << 6 | (byte & 0x3F);
  }
  text.remove_prefix(length);
  return code;
}

/// The lower-case, keyboard form of a character that a word processor or an input method has dressed up.
char32_t plain_form(char32_t code) {
  constexpr std::u32string_view kTypographic = U"‘’“”–—−";
  constexpr std::u32string_view kTyped = U"''\"\"---";
  if (const size_t index = kTypographic.find(code); index != std::u32string_view::npos) {
    return kTyped[index];
  }
  if (code >= U'！' && code <= U'～') {
    code = code - U'！' + U'!';
  }
  const bool is_capital = (code >= U'A' && code <= U'Z') || (code >= U'À' && code <= U'Þ' && code != U'×');
  return is_capital ? code - U'A' + U'a' : code;
}

/// The Latin-1 letter that a letter and a combining accent spell, as macOS writes them; or 0.
char32_t compose(char32_t letter, char32_t accent) {
  struct Accent {
    char32_t mark;
    std::u32string_view bare;
    std::u32string_view accented;
  };
  constexpr std::array<Accent, 7> kAccents = {{{U'\u0300', U"aeiou", U"àèìòù"},
                                               {U'\u0301', U"aeiouy", U"áéíóúý"},
                                               {U'\u0302', U"aeiou", U"âêîôû"},
                                               {U'\u0303', U"ano", U"ãñõ"},
                                               {U'\u0308', U"aeiouy", U"äëïöüÿ"},
                                               {U'\u030A', U"a", U"å"},
                                               {U'\u0327', U"c", U"ç"}}};
  const auto* found = std::ranges::find(kAccents, accent, &Accent::mark);
  const size_t index = found == kAccents.end() ? std::u32string_view::npos : found->bare.find(letter);
  return index == std::u32string_view::npos ? 0 : found->accented[index];
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t offset) -> char32_t {
    const auto first = static_cast<unsigned char>(bytes[offset]);
    const auto second = static_cast<unsigned char>(bytes[offset + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (size_t offset = 0; offset + 1 < bytes.size(); offset += 2) {
    char32_t code = unit(offset);
    if ((code & 0xFC00) == 0xD800 && offset + 3 < bytes.size() && (unit(offset + 2) & 0xFC00) == 0xDC00) {
      offset += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(offset) & 0x3FF));
    }
    append_utf8(text, (code & 0x1FF800) == 0xD800 ? U'\uFFFD' : code);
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

size_t leading_space(std::string_view text) {
  const auto* space =
      std::ranges::find_if(kSpaces, [&](std::string_view one) { return text.starts_with(one); });
  return space == kSpaces.end() ? 0 : space->size();
}

size_t trailing_space(std::string_view text) {
  const auto* space =
      std::ranges::find_if(kSpaces, [&](std::string_view one) { return text.ends_with(one); });
  return space == kSpaces.end() ? 0 : space->size();
}

}  // namespace

std::string decode_text(std::string_view bytes, const std::string& file_name) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0") ||
      bytes.starts_with("PAR1\x15")) {
    throw Error("{} is a workbook, an archive or a Parquet file, not text; save the table as CSV", file_name);
  }
  std::string text;
  if (bytes.starts_with("\xFF\xFE") || mostly_zero(bytes, 1)) {
    text = from_utf16(bytes, /*big_endian=*/false);
  } else if (bytes.starts_with("\xFE\xFF") || mostly_zero(bytes, 0)) {
    text = from_utf16(bytes, /*big_endian=*/true);
  } else {
    text = from_utf8_or_windows_1252(bytes);
  }
  if (const size_t zero = text.find('\0'); zero != std::string::npos) {
    throw Error(
        "{}: line {} has a NUL byte, so the file is damaged or is not text; save the table as CSV in UTF-8",
        file_name, 1 + std::ranges::count(std::string_view(text).substr(0, zero), '\n'));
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

std::string_view trim(std::string_view text) {
  while (const size_t size = leading_space(text)) {
    text.remove_prefix(size);
  }
  while (const size_t size = trailing_space(text)) {
    text.remove_suffix(size);
  }
  return text;
}

std::string fold(std::string_view text) {
  std::string folded;
  for (text = trim(text); !text.empty();) {
    if (leading_space(text) > 0) {
      folded += ' ';
      text = trim(text);
    } else {
      const char32_t code = plain_form(take_character(text));
      const bool may_compose = code > 0xFF && !folded.empty();
      const char32_t composed = may_compose ? compose(static_cast<unsigned char>(folded.back()), code) : 0;
      if (composed != 0) {
        folded.pop_back();
      }
      append_utf8(folded, composed != 0 ? composed : code);
    }
  }
  return folded;
}

std::string name_key(std::string_view name) {
  std::string key = fold(name);
  std::ranges::replace(key, ' ', '_');
  return key;
}

}  // namespace mlbuild::trainer
