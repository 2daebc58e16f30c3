#include "cli/command.h"

#include <charconv>

namespace mlbuild::cli {

Strings Arguments::values(const std::string& option) const {
  const auto found = options.find(option);
  return found == options.end() ? Strings() : found->second;
}

std::optional<std::string> Arguments::value(const std::string& option) const {
  const Strings all = values(option);
  return all.empty() ? std::nullopt : std::optional(all.back());
}

std::optional<int> Arguments::count(const std::string& option) const {
  const auto parse = [](std::string_view text) {
    int number = 0;
    const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
    return end == text.data() + text.size() && number >= 1 ? std::optional(number) : std::nullopt;
  };
  return parsed<int>(option, parse, "a whole number from 1");
}

}  // namespace mlbuild::cli
