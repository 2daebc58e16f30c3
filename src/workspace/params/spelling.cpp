#include "workspace/params/spelling.h"

#include <algorithm>

#include "base/units.h"

namespace mlbuild {
namespace {

/// Such as 3.10, and not 03.10 or 3.1e10. JSON has these too.
bool is_decimal_with_last_zero(std::string_view word) {
  word.remove_prefix(word.starts_with('-') ? 1 : 0);
  const size_t point = word.find('.');
  return word.ends_with('0') && word.find_first_not_of("0123456789.") == std::string_view::npos &&
         point != std::string_view::npos && point > 0 && (point == 1 || word[0] != '0');
}

void spell(Value& value, std::vector<std::string_view>& words) {
  for (Value& item : value.items) {
    spell(item, words);
  }
  if (value.type != Value::Type::Float) {
    return;
  }
  value = Value::of_float(value.number());
  const auto word = std::ranges::find_if(words, [&](std::string_view text) {
    return contains(text, ".") && parse_number(text) == value.number();
  });
  if (word != words.end()) {
    value.text = is_decimal_with_last_zero(*word) ? std::string(*word) : value.text;
    words.erase(word);
  }
}

}  // namespace

Value with_spelling(Value value, std::string_view text) {
  std::string spaced(text);
  std::ranges::replace_if(spaced, [](char letter) { return contains(",[]{}=", {&letter, 1}); }, ' ');
  std::vector<std::string_view> words = split(spaced, ' ');
  spell(value, words);
  return value;
}

}  // namespace mlbuild
