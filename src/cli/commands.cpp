#include "cli/commands.h"

namespace mlbuild::cli {

std::vector<CommandSpec> all_commands() {
  return {build_command(),      add_command(),     accept_command(), init_command(),    targets_command(),
          graph_command(),      rules_command(),   doctor_command(), shell_command(),   clean_command(),
          why_command(),        lineage_command(), runs_command(),   compare_command(), logs_command(),
          get_command(),        cancel_command(),  data_command(),   lock_command(),    model_command(),
          reproduce_command(),  report_command(),  gc_command(),     fsck_command(),    import_command(),
          completion_command(), manual_command()};
}

std::vector<Option> options_of(const CommandSpec& command) {
  std::vector<Option> options = command.options;
  options.push_back({"--json", "", "Answer with one JSON document on standard output"});
  options.push_back({"-h,--help", "", "Show this help"});
  return options;
}

}  // namespace mlbuild::cli
