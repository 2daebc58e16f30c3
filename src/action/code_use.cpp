#include "action/code_use.h"

#include <fmt/format.h>

#include <charconv>

#include "base/text.h"

namespace mlbuild {
namespace {

constexpr std::string_view kPython = "python3.";

int number_at(std::string_view text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

}  // namespace

CodeUse CodeUse::parse(std::string_view words) {
  CodeUse use;
  const size_t end = std::min(words.find(' '), words.size());
  use.text = Digest::parse(words.substr(0, end)).value_or(Digest());
  for (const std::string_view word : split(words.substr(end), ' ')) {
    use.add(word);
  }
  return use;
}

void CodeUse::add(std::string_view word) {
  if (word == "#!") {
    executed = true;
  } else if (word.starts_with(kPython)) {
    minor_versions.insert(number_at(word.substr(kPython.size())));
  } else {
    // A word that is not known here is line 0, and so all counts.
    (word.ends_with('+') || number_at(word) == 0 ? whole : started).insert(number_at(word));
  }
}

std::string CodeUse::words() const {
  std::string words = text.hex() + (executed ? " #!" : "");
  for (const int minor : minor_versions) {
    words += fmt::format(" {}{}", kPython, minor);
  }
  for (const int line : started) {
    words += fmt::format(" {}", line);
  }
  for (const int line : whole) {
    words += fmt::format(" {}+", line);
  }
  return words;
}

std::vector<Digest> code_texts(const ObservedInputs& inputs) {
  std::vector<Digest> texts;
  for (const ObservedInput& input : inputs) {
    if (input.kind == ObservedInput::Kind::Code) {
      texts.push_back(CodeUse::parse(input.detail).text);
    }
  }
  return texts;
}

}  // namespace mlbuild
