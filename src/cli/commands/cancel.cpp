#include <fmt/format.h>

#include "cli/build_session.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/run_lookup.h"
#include "lineage/locks.h"
#include "lineage/run_search.h"
#include "os/process/interrupt.h"

namespace mlbuild::cli {
namespace {

/// The jobs of a build that died go on, until this stops them.
size_t cancel_lost_jobs(const Workspace& workspace, Lineage& lineage, int64_t build,
                        const Arguments& arguments) {
  Spawner spawner;
  BuildSession session(workspace, spawner, {}, arguments);
  size_t count = 0;
  for (const RunNumber number : search_runs(lineage, {.statuses = {RunStatus::Lost}, .build = build})) {
    const RunRecord record = lineage.run(number).record;
    const Fact* executor = find_named(record.facts, "executor");
    if (executor != nullptr &&
        session.engine().executors().named(executor->value).cancel(record.result.run)) {
      ++count;
    }
  }
  return count;
}

int cancel(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  Lineage lineage = open_lineage(workspace);
  const int64_t build = look_up_build(lineage, arguments.operands.empty() ? "" : arguments.operands[0]);
  const RunStatus before = lineage.build_status(build).value();
  if (before == RunStatus::Running) {
    const RemovalGuard request(cancel_request_file(workspace.lineage_file(), build));
    write_file(request.path(), "");
    for (; lineage.build_status(build) == RunStatus::Running; lineage.look_for_dead_builds()) {
      interruptible_sleep(0.05);
    }
  } else if (before != RunStatus::Lost || cancel_lost_jobs(workspace, lineage, build, arguments) == 0) {
    throw failure(fmt::format("build {} is {}, so there is nothing to stop", build, name_of(before)));
  }
  print_answer(arguments.json(),
               {{"ok", true}, {"build", build}, {"status", name_of(lineage.build_status(build).value())}},
               fmt::format("build {} is stopped", build));
  return 0;
}

}  // namespace

CommandSpec cancel_command() {
  return {"cancel",
          "Stop a build and its jobs; by default, the latest that is running",
          "[BUILD]",
          {},
          {"mlbuild cancel 12"},
          cancel};
}

}  // namespace mlbuild::cli
