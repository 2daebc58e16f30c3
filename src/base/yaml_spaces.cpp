#include "base/yaml_spaces.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace mlbuild {
namespace {

struct UnicodeSpace {
  std::string_view bytes;
  std::string_view name;
};

constexpr std::array<UnicodeSpace, 8> kSpaces = {{{"\u00A0", "a no-break space (U+00A0)"},
                                                  {"\u2002", "an en space (U+2002)"},
                                                  {"\u2003", "an em space (U+2003)"},
                                                  {"\u2007", "a no-break space (U+2007)"},
                                                  {"\u2009", "a thin space (U+2009)"},
                                                  {"\u200B", "a zero-width space (U+200B)"},
                                                  {"\u202F", "a no-break space (U+202F)"},
                                                  {"\u3000", "an ideographic space (U+3000)"}}};

/// The first Unicode space that starts or ends `text`, or is next to one of the given marks.
std::optional<FalseSpace> find_beside(std::string_view text, std::string_view marks_before,
                                      std::string_view marks_after) {
  if (std::ranges::none_of(text, [](unsigned char byte) { return byte > 0x7F; })) {
    return std::nullopt;
  }
  const size_t first_word = text.find_first_not_of(" \t-");
  for (size_t at = first_word; at < text.size(); ++at) {
    for (const auto& [bytes, name] : kSpaces) {
      if (!text.substr(at).starts_with(bytes)) {
        continue;
      }
      const std::string_view before = trim(text.substr(0, at));
      const std::string_view after = trim(text.substr(at + bytes.size()));
      if (at == first_word || after.empty() || contains(marks_before, before.substr(before.size() - 1)) ||
          contains(marks_after, after.substr(0, 1))) {
        return FalseSpace{at, name};
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<FalseSpace> find_indenting_tab(std::string_view line) {
  const size_t at = line.find_first_not_of(" -");
  return at < line.size() && line[at] == '\t' ? std::optional(FalseSpace{at, "a tab"}) : std::nullopt;
}

std::optional<FalseSpace> find_separating_space(std::string_view line) {
  return find_beside(line, ":,[{", "#:,]}");
}

std::optional<std::string_view> find_swallowed_space(std::string_view scalar) {
  const std::optional<FalseSpace> found = find_beside(scalar, ":", "#");
  return found ? std::optional(found->name) : std::nullopt;
}

std::string with_ordinary_spaces(std::string_view text) {
  std::string replaced(text);
  for (const UnicodeSpace& space : kSpaces) {
    replaced = replace_all(replaced, space.bytes, " ");
  }
  return replaced;
}

}  // namespace mlbuild
