#include "cli/commands.h"

namespace mlbuild::cli {

std::vector<CommandSpec> all_commands() {
  std::vector<CommandSpec> commands;
  const auto add = [&](const char* group, std::vector<CommandSpec> members) {
    for (CommandSpec& command : members) {
      commands.emplace_back(std::move(command)).group = group;
    }
  };
  add("Build",
      {build_command(), add_command(), why_command(), logs_command(), targets_command(), init_command()});
  add("Experiment", {runs_command(), compare_command(), ui_command(), tag_command(), note_command(),
                     apply_command(), history_command(), get_command(), path_command(), report_command()});
  add("Builds in the background", {builds_command(), wait_command(), resume_command(), cancel_command()});
  add("Data, models and the team", {data_command(), model_command(), lineage_command(), reproduce_command(),
                                    sync_command(), lock_command()});
  add("Look into a build",
      {doctor_command(), shell_command(), graph_command(), rules_command(), accept_command()});
  add("Set up and tidy", {import_command(), clean_command(), gc_command(), fsck_command(),
                          completion_command(), manual_command()});
  return commands;
}

std::vector<CommandSpec> runnable_forms(const CommandSpec& command) {
  std::vector<CommandSpec> forms = command.subcommands;
  for (CommandSpec& form : forms) {
    form.name = command.name + " " + form.name;
  }
  return forms.empty() ? std::vector{command} : forms;
}

std::vector<Option> options_of(const CommandSpec& command) {
  std::vector<Option> options = command.options;
  options.push_back({"--json", "", "Print the answer as one JSON document"});
  options.push_back({"-h,--help", "", "Show this help"});
  return options;
}

}  // namespace mlbuild::cli
