#include "table/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

namespace mlbuild::trainer {
namespace {

using Code = utf8proc_int32_t;

constexpr Code kLastOfLatin1 = 0xFF;

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

struct Character {
  Code code = -1;
  /// In bytes, or 0 where the text is empty or not UTF-8.
  size_t size = 0;
};

Character first_character(std::string_view text) {
  Code code = -1;
  const utf8proc_ssize_t size = utf8proc_iterate(bytes_of(text), std::ssize(text), &code);
  return size > 0 ? Character{code, static_cast<size_t>(size)} : Character{};
}

template <typename Mapping>
std::string map_characters(std::string_view text, Mapping mapping) {
  std::string mapped;
  while (!text.empty()) {
    const auto [code, size] = first_character(text);
    if (size == 0) {
      mapped += text.front();
    } else {
      std::array<utf8proc_uint8_t, 4> bytes{};
      const utf8proc_ssize_t count = utf8proc_encode_char(mapping(code), bytes.data());
      mapped.append(reinterpret_cast<const char*>(bytes.data()), count);
    }
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return mapped;
}

/// The keyboard's form of a character that a word processor or an input method has dressed up.
Code typed_form(Code code) {
  constexpr std::u32string_view kTypographic = U"‘’“”–—−";
  constexpr std::string_view kTyped = "''\"\"---";
  constexpr Code kFullWidthOffset = U'！' - U'!';
  if (const size_t index = kTypographic.find(code); index != std::u32string_view::npos) {
    return kTyped[index];
  }
  const Code narrow = code - kFullWidthOffset;
  return narrow >= '!' && narrow <= '~' ? narrow : code;
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte <= 0x7F; });
}

bool is_latin1(std::string_view text) {
  constexpr unsigned char kLastLeadByte = 0xC3;
  return std::ranges::all_of(text, [](unsigned char byte) { return byte <= kLastLeadByte; });
}

std::string with_underscores(std::string name) {
  std::ranges::replace(name, ' ', '_');
  return name;
}

std::string loose_name_key(std::string_view name) {
  return with_underscores(fold(name));
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  while (const size_t size = first_character(bytes).size) {
    bytes.remove_prefix(size);
  }
  return bytes.empty();
}

bool is_one_character(std::string_view text) {
  return !text.empty() && first_character(text).size == text.size();
}

std::string plain_form(std::string_view text) {
  std::string spaced;
  for (text = trim(text); !text.empty();) {
    if (formats::leading_space(text) > 0) {
      spaced += ' ';
      text = trim(text);
    } else {
      spaced += text.front();
      text.remove_prefix(1);
    }
  }
  return is_ascii(spaced) ? spaced : map_characters(spaced, typed_form);
}

std::string compose(std::string_view text) {
  if (is_latin1(text)) {
    return std::string(text);
  }
  utf8proc_uint8_t* composed = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(bytes_of(text), std::ssize(text), &composed,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(composed, std::free);
  return size < 0 ? std::string(text) : std::string(reinterpret_cast<const char*>(composed), size);
}

std::string lower_case(std::string_view text) {
  // A capital sigma does not tell whether it ends a word.
  constexpr Code kFinalSigma = U'ς';
  constexpr Code kSigma = U'σ';
  return map_characters(text,
                        [&](Code code) { return code == kFinalSigma ? kSigma : utf8proc_tolower(code); });
}

std::string fold(std::string_view text) {
  return lower_case(compose(plain_form(text)));
}

std::string fold_latin1(std::string_view text) {
  const std::string lower = map_characters(
      plain_form(text), [](Code code) { return code <= kLastOfLatin1 ? utf8proc_tolower(code) : code; });
  // The accents of Latin-1's letters are the combining marks from the grave to the cedilla.
  constexpr Code kGrave = 0x300;
  constexpr Code kCedilla = 0x327;
  std::string folded;
  for (std::string_view rest = lower; !rest.empty();) {
    const Character next = first_character(rest.substr(1));
    const bool has_accent = next.code >= kGrave && next.code <= kCedilla;
    const std::string letter = has_accent ? compose(rest.substr(0, 1 + next.size)) : std::string();
    const bool composes = has_accent && is_latin1(letter);
    folded += composes ? std::string_view(letter) : rest.substr(0, 1);
    rest.remove_prefix(composes ? 1 + next.size : 1);
  }
  return folded;
}

std::string name_key(std::string_view name) {
  return with_underscores(fold_latin1(name));
}

std::optional<size_t> find_name(const std::vector<std::string>& names, std::string_view name) {
  if (const auto same = std::ranges::find(names, name); same != names.end()) {
    return same - names.begin();
  }
  for (const auto key : {name_key, loose_name_key}) {
    if (const auto found = std::ranges::find(names, key(name), key); found != names.end()) {
      return found - names.begin();
    }
  }
  return std::nullopt;
}

}  // namespace mlbuild::trainer
