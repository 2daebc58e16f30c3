#include "cli/commands.h"

namespace mlbuild::cli {

std::vector<CommandSpec> all_commands() {
  return {build_command(), init_command(),    targets_command(), graph_command(),
          rules_command(), doctor_command(),  shell_command(),   clean_command(),
          why_command(),   lineage_command(), runs_command(),    compare_command(),
          logs_command(),  report_command(),  gc_command(),      fsck_command()};
}

}  // namespace mlbuild::cli
