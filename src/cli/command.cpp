#include "cli/command.h"

#include <fmt/format.h>

#include <charconv>

#include "base/error.h"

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
  const std::optional<std::string> text = value(option);
  if (!text) {
    return std::nullopt;
  }
  int number = 0;
  const char* end = text->data() + text->size();
  if (std::from_chars(text->data(), end, number).ptr != end || number < 1) {
    throw usage_error(fmt::format("{} takes a whole number from 1, not {}", option, quote(*text)));
  }
  return number;
}

}  // namespace mlbuild::cli
