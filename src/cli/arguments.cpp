#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/output/help.h"
#include "cli/output/layout.h"
#include "executors/remote/protocol.h"
#include "graph/label.h"
#include "graph/target.h"

namespace mlbuild::cli {
namespace {

std::string long_name(const Option& option) {
  return option.names.substr(option.names.rfind(',') + 1);
}

/// With its subcommands' options, as those may stand before the subcommand's name.
std::vector<Option> every_option(const CommandSpec& command) {
  std::vector<Option> options = options_of(command);
  for (const CommandSpec& subcommand : command.subcommands) {
    for (const Option& option : subcommand.options) {
      if (std::ranges::find(options, option.names, &Option::names) == options.end()) {
        options.push_back(option);
      }
    }
  }
  return options;
}

bool takes(const CommandSpec& command, const std::string& option) {
  const std::vector<Option> options = options_of(command);
  return std::ranges::find(options, option, long_name) != options.end();
}

Arguments parse(const CommandSpec& command, Strings words) {
  CLI::App parser;
  parser.set_help_flag();
  parser.allow_extras();
  std::map<std::string, CLI::Option*> declared;
  Strings names;
  for (const Option& option : every_option(command)) {
    names.push_back(long_name(option));
    declared[names.back()] = option.value.empty() ? parser.add_flag(option.names)->disable_flag_override()
                                                  : parser.add_option(option.names)->take_all();
  }
  const std::string help = fmt::format("see `mlbuild {} --help`", command.name);
  Arguments arguments;
  const auto end_of_options = std::ranges::find(words, "--");
  Strings reversed(std::make_reverse_iterator(end_of_options), words.rend());
  try {
    parser.parse(reversed);
  } catch (const CLI::ParseError& error) {
    throw usage_error(error.what(), help);
  }
  for (const auto& [name, option] : declared) {
    if (option->count() > 0) {
      arguments.options[name] = option->results();
    }
  }
  for (const std::string& word : parser.remaining()) {
    if (word.size() > 1 && word.starts_with('-')) {
      const std::string hint = spelling_hint(word.substr(0, word.find('=')), names);
      const std::string other =
          command.name == "build" ? "a flag for the target's command goes after `--`; " + help : help;
      throw usage_error(fmt::format("{} has no option {}", command.name, printable(word)),
                        hint.empty()              ? other
                        : command.name == "build" ? hint + " Or else, " + other
                                                  : hint);
    }
    arguments.operands.push_back(word);
  }
  if (end_of_options != words.end()) {
    arguments.operands.insert(arguments.operands.end(), end_of_options + 1, words.end());
    arguments.trailing = words.end() - end_of_options - 1;
  }
  return arguments;
}

int run_command(const std::string& name, const CommandSpec& command, const Arguments& arguments) {
  if (arguments.has("--help")) {
    fmt::print("{}", help_text(name, command));
    return 0;
  }
  const Strings& operands = arguments.operands;
  const std::string example = "for example: " + command.examples.at(0);
  std::vector<std::string_view> usage = split(command.operands, ' ');
  std::erase(usage, "--");
  const auto is_required = [](std::string_view operand) { return !operand.starts_with('['); };
  if (std::ssize(operands) < std::ranges::count_if(usage, is_required)) {
    throw usage_error(fmt::format("{} needs {}", name, command.operands), example);
  }
  if (operands.size() > usage.size() && !contains(command.operands, "...")) {
    throw usage_error(fmt::format("{} does not take {}", name, quote(operands[usage.size()])), example);
  }
  return command.run(arguments);
}

void check_stray_options(const CommandSpec& command, const CommandSpec& chosen, const Arguments& arguments) {
  for (const auto& [option, values] : arguments.options) {
    if (takes(chosen, option)) {
      continue;
    }
    Strings takers;
    for (const CommandSpec& subcommand : command.subcommands) {
      takers.insert(takers.end(), takes(subcommand, option) ? 1 : 0, subcommand.name);
    }
    const std::string problem = fmt::format("{} goes with {}", option, join(takers, " or "));
    if (!command.ignores_stray_options) {
      throw usage_error(problem);
    }
    print_notice(fmt::format("note: {}, so {} {} ignores it", problem, command.name, chosen.name));
  }
}

int run_subcommand(const CommandSpec& command, Arguments arguments) {
  const Strings names = names_of(command.subcommands);
  if (!arguments.operands.empty() && arguments.operands[0] == "help") {
    arguments.operands.erase(arguments.operands.begin());
    arguments.options["--help"] = {};
  }
  if (arguments.operands.empty()) {
    if (arguments.has("--help")) {
      return run_command(command.name, command, arguments);
    }
    throw usage_error(fmt::format("{} needs one of {}", command.name, join(names, ", ")),
                      fmt::format("see `mlbuild {} --help`", command.name));
  }
  const CommandSpec* chosen = find_named(command.subcommands, arguments.operands[0]);
  if (chosen == nullptr) {
    throw usage_error(fmt::format("{} has no command {}", command.name, quote(arguments.operands[0])),
                      choice_hint(arguments.operands[0], names));
  }
  arguments.operands.erase(arguments.operands.begin());
  if (!arguments.has("--help")) {
    check_stray_options(command, *chosen, arguments);
  }
  return run_command(command.name + " " + chosen->name, *chosen, arguments);
}

}  // namespace

int run_command_line(const Strings& words) {
  const std::vector<CommandSpec> commands = all_commands();
  Strings rest = words;
  const auto asks_for_help = [](const std::string& word) {
    return word == "help" || word == "--help" || word == "-h";
  };
  if (std::ranges::all_of(rest, asks_for_help) || rest[0] == "--help" || rest[0] == "-h") {
    fmt::print("{}", overview_text(commands));
    return rest.empty() ? 2 : 0;
  }
  if (rest[0] == kRemoteCommand) {
    return run_remote_side({rest.begin() + 1, rest.end()});
  }
  if (rest[0] == "--version") {
    fmt::print("mlbuild {}\n", MLBUILD_VERSION);
    return 0;
  }
  if (rest.size() > 1 && (rest[0] == "help" || rest[0] == "--json")) {
    rest.insert(std::ranges::find(rest, "--"), rest[0] == "help" ? "--help" : "--json");
    rest.erase(rest.begin());
  }

  auto command = std::ranges::find(commands, rest[0], &CommandSpec::name);
  if (command != commands.end()) {
    rest.erase(rest.begin());
  } else if (is_name(rest[0]) && !rest[0].starts_with('-')) {
    const std::string hint = spelling_hint(rest[0], names_of(commands));
    throw usage_error("there is no command " + quote(rest[0]),
                      hint.empty() ? fmt::format("for a target in this folder, write :{}", rest[0]) : hint);
  } else {
    command = commands.begin();
  }

  Arguments arguments = parse(*command, rest);
  arguments.words = words;
  return command->subcommands.empty() ? run_command(command->name, *command, arguments)
                                      : run_subcommand(*command, std::move(arguments));
}

}  // namespace mlbuild::cli
