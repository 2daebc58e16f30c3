#include "cli/output/help.h"

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/output/layout.h"

namespace mlbuild::cli {
namespace {

std::string paragraph(const std::string& text) {
  return text.empty() ? "" : wrapped(text, kStandardWidth, 0) + "\n\n";
}

std::string command_list(const std::vector<CommandSpec>& commands) {
  size_t width = 0;
  for (const CommandSpec& command : commands) {
    width = std::max(width, command.name.size());
  }
  std::string text;
  for (size_t i = 0; i < commands.size(); ++i) {
    if (i == 0 || commands[i].group != commands[i - 1].group) {
      text += (i == 0 ? "" : "\n") + commands[i].group + ":\n";
    }
    text +=
        table_text({{fmt::format("{:{}}", commands[i].name, width), commands[i].summary}}, kStandardWidth, 2);
  }
  return text;
}

std::string option_list(const CommandSpec& command) {
  std::vector<Strings> rows;
  for (const Option& option : options_of(command)) {
    rows.push_back(
        {std::string(trim(replace_all(option.names, ",", ", ") + " " + option.value)), option.help});
  }
  return "Options:\n" + table_text(rows, kStandardWidth, 2);
}

std::string example_list(const Strings& examples) {
  return "\nExamples:\n  " + join(examples, "\n  ") + "\n";
}

}  // namespace

std::string overview_text(const std::vector<CommandSpec>& commands) {
  return paragraph(
             "mlbuild builds machine learning pipelines: it reruns what is stale, and records what made "
             "every model.") +
         "Usage: mlbuild [build] [OPTIONS] PATTERN...\n"
         "       mlbuild COMMAND [OPTIONS] ...\n"
         "       mlbuild help COMMAND\n"
         "       mlbuild --version\n\n" +
         command_list(commands) +
         example_list({"mlbuild add train -- python train.py   # make a target of your script",
                       "mlbuild :train                         # run it again, if it is stale",
                       "mlbuild //...                          # bring every target up to date",
                       "mlbuild why :train                     # say why it last ran",
                       "mlbuild help build                     # list the options of a build"});
}

std::string help_text(const std::string& name, const CommandSpec& command) {
  std::string text = paragraph(command.summary);
  if (command.subcommands.empty()) {
    text += fmt::format("Usage: mlbuild {} {}\n\n", name, trim("[OPTIONS] " + command.operands));
    text += paragraph(command.details) + option_list(command);
  } else {
    text +=
        fmt::format("Usage: mlbuild {0} COMMAND [OPTIONS] ...\n       mlbuild help {0} COMMAND\n\n", name);
    text += paragraph(command.details) + command_list(command.subcommands);
  }
  return text + example_list(command.examples);
}

}  // namespace mlbuild::cli
