#include "graph/command.h"

#include <fmt/format.h>

#include <cctype>

#include "graph/flags.h"
#include "graph/shell_script.h"

namespace mlbuild {
namespace {

using Context = Placeholder::Context;

/// A word in $'...' quotes. It has no line break, so bash's line numbers stay those of the script.
std::string one_line_word(std::string_view text) {
  if (!contains(text, "\n")) {
    return shell_word(text);  // Which also suits an image that has only sh.
  }
  return "$'" + replace_all(replace_all(replace_all(text, "\\", "\\\\"), "'", "\\'"), "\n", "\\n") + "'";
}

std::string reference_to(const std::string& variable, bool is_list, const Placeholder& placeholder) {
  const std::string dollar = placeholder.after_dollar ? "\\$" : "";
  const std::string expansion = "${" + variable + (is_list ? "[@]}" : "}");
  switch (placeholder.context) {
    case Context::SingleQuoted:
      return "'\"" + expansion + "\"'";
    case Context::DollarQuoted:
      return "'\"" + expansion + "\"$'";
    case Context::DoubleQuoted:
    case Context::Document:
      return dollar + expansion;
    default:
      return dollar + "\"" + expansion + "\"";
  }
}

/// Values go into variables ahead of the script, which then only ever expands them.
std::string fill_script(std::string_view script, const PlaceholderValues& values) {
  std::string assignments;
  std::string body;
  size_t copied = 0;
  size_t count = 0;
  for (const Placeholder& placeholder : find_script_placeholders(script)) {
    body.append(script.substr(copied, placeholder.start - copied));
    copied = placeholder.end;
    Strings words = values(placeholder.name);
    if (placeholder.context == Context::LiteralDocument || is_in_range(placeholder, script)) {
      body += join(words, " ");
      continue;
    }
    const std::string variable = fmt::format("_mlbuild{}", ++count);
    std::ranges::transform(words, words.begin(), one_line_word);
    // An exported function takes its references along to another shell.
    assignments += words.size() == 1 ? fmt::format("export {}={}; ", variable, words[0])
                                     : fmt::format("{}=({}); ", variable, join(words, " "));
    body += reference_to(variable, words.size() != 1, placeholder);
  }
  return assignments + body.append(script.substr(copied));
}

/// Fills one argument. As in bash, a list's first and last items join the text around it.
Strings fill_word(std::string_view text, const PlaceholderValues& values) {
  Strings filled(1);
  size_t copied = 0;
  for (const Placeholder& placeholder : find_placeholders(text)) {
    filled.back().append(text.substr(copied, placeholder.start - copied));
    copied = placeholder.end;
    const Strings words = values(placeholder.name);
    if (words.empty() && placeholder.start == 0 && placeholder.end == text.size()) {
      return {};
    }
    for (size_t i = 0; i < words.size(); ++i) {
      (i == 0 ? filled.back() : filled.emplace_back()) += words[i];
    }
  }
  filled.back().append(text.substr(copied));
  return filled;
}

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
  const auto blank = [](std::string_view /*name*/) { return Strings{""}; };
  const auto tight = [](std::string_view name) { return Strings{"${{" + std::string(name) + "}}"}; };
  if (!is_plain_text(fill_placeholders(script, blank))) {
    return std::nullopt;
  }
  return fill_placeholders(script, tight);
}

}  // namespace

Strings command_line(const Command& command, const PlaceholderValues& values, const Strings& more) {
  Strings line;
  const auto add = [&](const std::string& word) {
    std::ranges::move(fill_word(word, values), std::back_inserter(line));
  };
  if (!command.is_script) {
    std::ranges::for_each(command.words, add);
  } else if (const std::string& script = command.words.at(0); more.empty()) {
    line = {"bash", "-euo", "pipefail", "-c", fill_script(script, values)};
  } else {
    std::string taking = script;
    if (!contains(script, "$@")) {
      taking.insert(place_for_arguments(command).value(), " \"$@\"");
    }
    line = command_line({{taking}}, values);
    line.emplace_back("bash");
  }
  std::ranges::for_each(more, add);
  return line;
}

std::string fill_placeholders(std::string_view text, const PlaceholderValues& values) {
  return join(fill_word(text, values), " ");
}

std::optional<Strings> words_of_param(std::string_view placeholder, const std::vector<Named<Value>>& params) {
  if (const Named<Value>* param = find_named(params, param_of_switch(placeholder))) {
    return param->value.text == "true" ? Strings{std::string(placeholder)} : Strings();
  }
  const Named<Value>* param = placeholder.starts_with("params.")
                                  ? find_named(params, placeholder.substr(placeholder.find('.') + 1))
                                  : nullptr;
  return param != nullptr ? std::optional(param->value.words()) : std::nullopt;
}

std::string text_with_params(const Command& command, const std::vector<Named<Value>>& params) {
  return fill_placeholders(join(command.words, " "), [&](std::string_view name) {
    return words_of_param(name, params).value_or(Strings{"${{" + std::string(name) + "}}"});
  });
}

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
