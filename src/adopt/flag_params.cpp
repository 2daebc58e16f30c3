#include "adopt/flag_params.h"

#include <ranges>

#include "base/path.h"
#include "graph/flags.h"

namespace mlbuild::adopt {
namespace {

/// In `uv run --frozen python` and `torchrun --standalone train.py`, the flag is a switch.
bool names_program(const std::string& word) {
  return file_name(word).starts_with("python") || word.ends_with(".py") || word.ends_with(".sh");
}

bool can_be_param(const Flag& flag) {
  const auto is_plain = [](const std::string& value) { return !value.empty() && !contains(value, "${{"); };
  return !flag.lead.empty() && (!flag.lead.starts_with('-') || flag.lead.starts_with("--")) &&
         flag.is_literal && !flag.values.empty() && std::ranges::all_of(flag.values, is_plain);
}

}  // namespace

void declare_flags(import::DraftTarget& target) {
  Command command{{target.command}};
  const std::vector<Flag> all = flags_in(command);
  std::vector<Flag> chosen;
  bool has_script = false;
  for (const Flag& flag : all) {
    const std::string value = flag.values.empty() || flag.is_joined ? "" : flag.values[0];
    const bool is_launchers = !has_script && names_program(value);
    has_script = has_script || value.ends_with(".py") || value.ends_with(".sh");
    // One param cannot stand for a flag that has several values in turn.
    const auto differs = [&](const Flag& other) {
      return other.name == flag.name && (other.values != flag.values || !can_be_param(other));
    };
    if (can_be_param(flag) && !is_launchers && std::ranges::none_of(all, differs)) {
      chosen.push_back(flag);
      target.params.put(flag.name, value_of(flag));
    }
  }
  for (const Flag& flag : std::views::reverse(chosen)) {
    replace_flag(command, flag, words_with_param(flag));
  }
  target.command = command.words[0];
  if (!chosen.empty()) {
    target.settings.emplace_back("verbatim", Value::of_boolean(true));
  }
}

}  // namespace mlbuild::adopt
