#include "graph/plain_command.h"

#include <algorithm>
#include <cctype>
#include <optional>

#include "graph/shell_script.h"

namespace mlbuild {
namespace {

/// What `compgen -bk` lists, as far as it is plain text.
bool is_part_of_bash(std::string_view word) {
  constexpr std::string_view kWords =
      " . : alias bg bind break builtin caller case cd command compgen complete compopt continue coproc "
      "declare dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for "
      "function getopts hash help history if in jobs kill let local logout mapfile popd printf pushd pwd "
      "read readarray readonly return select set shift shopt source suspend test then time times trap true "
      "type typeset ulimit umask unalias unset until wait while ";
  return contains(kWords, " " + std::string(word) + " ");
}

bool is_plain_text(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view(" _-+./:,=@").find(static_cast<char>(letter)) != std::string_view::npos;
  });
}

/// Nothing unless all that is around its placeholders is plain. In those, no space is left.
std::optional<std::string> with_tight_placeholders(std::string_view script) {
  std::string text;
  size_t copied = 0;
  for (const Placeholder& placeholder : find_placeholders(script)) {
    const std::string_view before = script.substr(copied, placeholder.start - copied);
    if (!is_plain_text(before)) {
      return std::nullopt;
    }
    text.append(before).append("${{").append(placeholder.name).append("}}");
    copied = placeholder.end;
  }
  return is_plain_text(script.substr(copied)) ? std::optional(text.append(script.substr(copied)))
                                              : std::nullopt;
}

}  // namespace

PlainCommand plain_command(const Command& command, const PlaceholderValues& values) {
  const std::string_view script = command.is_script ? std::string_view(command.words.at(0)) : "";
  const std::string_view line = script.substr(0, script.find_last_not_of(" \n") + 1);
  const size_t arrow = line.find(" > ");
  const std::optional<std::string> call = with_tight_placeholders(line.substr(0, arrow));
  const std::vector<std::string_view> words = call ? split(*call, ' ') : std::vector<std::string_view>();
  if (words.empty() || words[0].find_first_of("=$") != std::string_view::npos || is_part_of_bash(words[0])) {
    return {};
  }
  PlainCommand plain{command_line({{words.begin(), words.end()}, false}, values), ""};
  if (arrow != std::string_view::npos) {
    const std::string file = with_tight_placeholders(line.substr(arrow + 3)).value_or("");
    const Strings filled = command_line({{file}, false}, values);
    // bash has meanings of its own for some paths in /dev.
    if (contains(file, " ") || filled.size() != 1 || filled[0].empty() || filled[0].starts_with("/dev/")) {
      return {};
    }
    plain.output = filled[0];
  }
  return plain;
}

}  // namespace mlbuild
