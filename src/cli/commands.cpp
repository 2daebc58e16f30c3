#include "cli/commands.h"

namespace mlbuild::cli {

std::vector<CommandSpec> all_commands() {
  return {build_command(),      add_command(),     accept_command(), init_command(),    targets_command(),
          graph_command(),      rules_command(),   doctor_command(), shell_command(),   clean_command(),
          why_command(),        lineage_command(), runs_command(),   compare_command(), logs_command(),
          history_command(),    get_command(),     path_command(),   tag_command(),     note_command(),
          apply_command(),      sync_command(),    builds_command(), wait_command(),    resume_command(),
          cancel_command(),     data_command(),    lock_command(),   model_command(),   reproduce_command(),
          ui_command(),         report_command(),  gc_command(),     fsck_command(),    import_command(),
          completion_command(), manual_command()};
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
