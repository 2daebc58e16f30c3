#include "cli/arguments.h"

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include "base/error.h"
#include "cli/commands.h"
#include "executors/protocol.h"
#include "graph/label.h"

namespace mlbuild::cli {
namespace {

std::string long_name(const Option& option) {
  return option.names.substr(option.names.rfind(',') + 1);
}

void print_options_and_examples(const CommandSpec& command) {
  fmt::print("\nOptions:\n");
  for (const Option& option : options_of(command)) {
    fmt::print("  {:<28} {}\n", replace_all(option.names, ",", ", ") + " " + option.value, option.help);
  }
  fmt::print("\nExamples:\n");
  for (const std::string& example : command.examples) {
    fmt::print("  {}\n", example);
  }
}

void print_overview(const std::vector<CommandSpec>& commands) {
  fmt::print(
      "mlbuild builds machine learning pipelines: it reruns what is stale, and records what made every "
      "model.\n\n"
      "Usage: mlbuild [build] PATTERN... [OPTIONS]\n"
      "       mlbuild COMMAND [--help]\n"
      "       mlbuild --version\n\nCommands:\n");
  for (const CommandSpec& command : commands) {
    fmt::print("  {:<10} {}\n", command.name, command.summary);
  }
  print_options_and_examples(commands.front());
}

void print_help(const CommandSpec& command) {
  fmt::print("{}\n\nUsage: mlbuild {}{} [OPTIONS]\n", command.summary, command.name,
             command.operands.empty() ? "" : " " + command.operands);
  print_options_and_examples(command);
}

Arguments parse(const CommandSpec& command, Strings words) {
  CLI::App parser;
  parser.set_help_flag();
  parser.allow_extras();
  std::map<std::string, CLI::Option*> declared;
  Strings names;
  for (const Option& option : options_of(command)) {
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
      throw usage_error(fmt::format("{} has no option {}", command.name, printable(word)),
                        hint.empty() ? help : hint);
    }
    arguments.operands.push_back(word);
  }
  if (end_of_options != words.end()) {
    arguments.operands.insert(arguments.operands.end(), end_of_options + 1, words.end());
  }
  return arguments;
}

void check_operands(const CommandSpec& command, const Strings& operands) {
  const std::string example = "for example: " + command.examples.at(0);
  if (std::ssize(operands) < command.fewest_operands) {
    throw usage_error(fmt::format("{} needs {}", command.name, command.operands), example);
  }
  if (command.most_operands != CommandSpec::kAny && std::ssize(operands) > command.most_operands) {
    throw usage_error(
        fmt::format("{} does not take {}", command.name, quote(operands.at(command.most_operands))), example);
  }
}

}  // namespace

int run_command_line(const Strings& words) {
  const std::vector<CommandSpec> commands = all_commands();
  Strings rest = words;
  if (rest.empty() || rest == Strings{"help"} || rest[0] == "--help" || rest[0] == "-h") {
    print_overview(commands);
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
    rest.push_back(rest[0] == "help" ? "--help" : "--json");
    rest.erase(rest.begin());
  }

  auto command = std::ranges::find(commands, rest[0], &CommandSpec::name);
  if (command != commands.end()) {
    rest.erase(rest.begin());
  } else if (is_name(rest[0]) && !rest[0].starts_with('-')) {
    Strings names;
    std::ranges::transform(commands, std::back_inserter(names), &CommandSpec::name);
    const std::string hint = spelling_hint(rest[0], names);
    throw usage_error("there is no command " + quote(rest[0]),
                      hint.empty() ? fmt::format("for a target in this folder, write :{}", rest[0]) : hint);
  } else {
    command = commands.begin();
  }

  Arguments arguments = parse(*command, rest);
  arguments.words = words;
  if (arguments.has("--help")) {
    print_help(*command);
    return 0;
  }
  check_operands(*command, arguments.operands);
  return command->run(arguments);
}

}  // namespace mlbuild::cli
