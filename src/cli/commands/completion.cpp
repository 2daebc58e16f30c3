#include <fmt/format.h>

#include <algorithm>

#include "base/embedded_file.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"

namespace mlbuild {

extern const EmbeddedFiles completion_files;

namespace cli {
namespace {

/// What to offer for the operands or the value that the help spells so: "label", "file", both, or "text".
std::string kind_of(std::string_view usage) {
  const bool label = contains(usage, "LABEL") || contains(usage, "PATTERN") || usage.starts_with("//");
  const bool file = contains(usage, "FILE") || contains(usage, "FOLDER") || contains(usage, "DIR") ||
                    contains(usage, "PATH");
  return label && file ? "label,file" : label ? "label" : file ? "file" : "text";
}

/// Its subcommands, and the words that stand for themselves, as in "bash|zsh".
Strings verbs_of(const CommandSpec& command) {
  std::string usage = command.operands;
  std::ranges::replace_if(usage, [](char letter) { return contains("|[](),.", {&letter, 1}); }, ' ');
  Strings verbs = transformed(command.subcommands, &CommandSpec::name);
  for (const std::string_view word : split(usage, ' ')) {
    if (word[0] >= 'a' && word[0] <= 'z') {
      verbs.emplace_back(word);
    }
  }
  return verbs;
}

std::string bash_case(const CommandSpec& command) {
  Strings options;
  for (const Option& option : options_of(command)) {
    for (const std::string_view name : split(option.names, ',')) {
      options.push_back(fmt::format("{}={}", name, option.value.empty() ? "" : kind_of(option.value)));
    }
  }
  return fmt::format("{}) operands={} verbs={} options={} ;;", shell_word(command.name),
                     kind_of(command.operands), shell_word(join(verbs_of(command), " ")),
                     shell_word(join(options, " ")));
}

std::string zsh_flag(std::string_view name, const Option& option) {
  const auto escaped = [](std::string_view text) {
    return replace_all(replace_all(replace_all(text, "\\", "\\\\"), "]", "\\]"), ":", "\\:");
  };
  const std::string kind = kind_of(option.value);
  const std::string_view action = kind == "label" ? "_mlbuild_label" : kind == "text" ? " " : "_files";
  if (option.value.empty()) {
    return shell_word(fmt::format("{}[{}]", name, escaped(option.help)));
  }
  return shell_word(fmt::format("*{}[{}]:{}:{}", name, escaped(option.help), escaped(option.value), action));
}

std::string zsh_case(const CommandSpec& command) {
  std::string flags;
  for (const Option& option : options_of(command)) {
    for (const std::string_view name : split(option.names, ',')) {
      flags += "      " + zsh_flag(name, option) + "\n";
    }
  }
  return fmt::format("{}) operands={} verbs=({}) flags=(\n{}    ) ;;", shell_word(command.name),
                     kind_of(command.operands), join(verbs_of(command), " "), flags);
}

int completion(const Arguments& arguments) {
  const std::string& shell = arguments.operands[0];
  const auto file = std::ranges::find(completion_files, "completion." + shell, &EmbeddedFile::name);
  if (file == completion_files.end()) {
    throw usage_error("there is no completion for " + quote(shell), choice_hint(shell, {"bash", "zsh"}));
  }
  const bool is_bash = shell == "bash";
  Strings names;
  Strings cases;
  for (const CommandSpec& command : all_commands()) {
    names.push_back(is_bash ? command.name : shell_word(command.name + ":" + command.summary));
    cases.push_back(is_bash ? bash_case(command) : zsh_case(command));
    for (const CommandSpec& form :
         command.subcommands.empty() ? command.subcommands : runnable_forms(command)) {
      cases.push_back(is_bash ? bash_case(form) : zsh_case(form));
    }
  }
  names.emplace_back(is_bash ? "help" : "'help:Show the options of a command'");
  std::string script = replace_all(file->text, "#COMMANDS#", join(names, is_bash ? " " : "\n    "));
  script = replace_all(script, "#CASES#", join(cases, "\n    "));
  print_verbatim(arguments.json(), {{"ok", true}, {"text", script}}, script);
  return 0;
}

}  // namespace

CommandSpec completion_command() {
  return {"completion",
          "Print a script that completes commands, options and labels",
          "bash|zsh",
          {},
          {"source <(mlbuild completion bash)"},
          completion};
}

}  // namespace cli
}  // namespace mlbuild
