#include <fmt/format.h>

#include "base/embedded_file.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"

namespace mlbuild {

extern const EmbeddedFiles manual_files;

namespace cli {
namespace {

/// `text` such that roff prints it as it is, and what is copied from the page works in a shell.
std::string roff(std::string_view text) {
  std::string escaped = replace_all(replace_all(text, "\\", "\\e"), "-", "\\-");
  escaped = replace_all(replace_all(escaped, "'", "\\(aq"), "`", "\\(ga");
  return "\\&" + escaped;
}

std::string section_for(const CommandSpec& command) {
  const std::string usage = fmt::format("mlbuild {} {}", command.name, command.operands);
  std::string text = fmt::format(".SS {}\n{}.\n", roff(trim(usage)), roff(command.summary));
  if (!command.details.empty()) {
    text += ".PP\n" + roff(command.details) + "\n";
  }
  for (const Option& option : command.options) {
    const std::string value = option.value.empty() ? "" : " \\fI" + roff(option.value) + "\\fR";
    text += fmt::format(".TP\n\\fB{}\\fR{}\n{}\n", roff(replace_all(option.names, ",", ", ")), value,
                        roff(option.help));
  }
  text += ".PP\n.RS 4\n.EX\n";
  for (const std::string& example : command.examples) {
    text += roff(example) + "\n";
  }
  return text + ".EE\n.RE\n";
}

int manual(const Arguments& arguments) {
  std::string sections;
  for (const CommandSpec& command : all_commands()) {
    for (const CommandSpec& form : runnable_forms(command)) {
      sections += section_for(form);
    }
  }
  const std::string page = replace_all(manual_files[0].text, ".\\\" COMMANDS\n", sections);
  print_verbatim(arguments.json(), {{"ok", true}, {"text", page}}, page);
  return 0;
}

}  // namespace

CommandSpec manual_command() {
  return {"manual", "Print the man page", "", {}, {"mlbuild manual | man -l -"}, manual};
}

}  // namespace cli
}  // namespace mlbuild
