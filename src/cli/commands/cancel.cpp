#include <fmt/format.h>

#include <ranges>

#include "cli/building/build_session.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/queue/saved_build.h"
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

/// Says whether the build was queued, or lost and resumable. It will not start now.
bool withdraw_build(const Workspace& workspace, sqlite::Database& database, int64_t build) {
  const std::string file = saved_build_file(workspace, build);
  sqlite::Transaction transaction(database, sqlite::Transaction::Mode::Write);
  if (!is_build_alive(database.path(), build)) {
    give_up_build(database, build);
  }
  const bool is_withdrawn = change_build_status(database, build, RunStatus::Queued, RunStatus::Cancelled) ||
                            (status_of(file).exists() &&
                             change_build_status(database, build, RunStatus::Lost, RunStatus::Cancelled));
  transaction.commit();
  if (forget_build(workspace, build)) {
    QueueTicket::wake(workspace.variables, file);
  }
  return is_withdrawn;
}

/// Says whether there was anything to stop.
bool stop_build(const Workspace& workspace, Lineage& lineage, int64_t build, const Arguments& arguments) {
  const RunStatus before = lineage.build_status(build).value();
  sqlite::Database database = open_build_rows(workspace);
  const bool is_withdrawn = withdraw_build(workspace, database, build);
  if (lineage.build_status(build) == RunStatus::Running) {
    const RemovalGuard request(cancel_request_file(workspace.lineage_file(), build));
    write_file(request.path(), "");
    while (lineage.build_status(build) == RunStatus::Running) {
      interruptible_sleep(0.05);
    }
  }
  const bool had_jobs =
      before == RunStatus::Lost && cancel_lost_jobs(workspace, lineage, build, arguments) > 0;
  return is_under_way(before) || is_withdrawn || had_jobs;
}

std::vector<int64_t> builds_to_cancel(const Workspace& workspace, Lineage& lineage,
                                      const Arguments& arguments) {
  if (arguments.has("--all")) {
    return arguments.operands.empty() ? transformed(open_builds(workspace, lineage), &OpenBuild::number)
                                      : throw usage_error("cancel takes builds or --all, and not both");
  }
  return arguments.operands.empty() ? std::vector{look_up_build(lineage, "")}
                                    : look_up_builds(lineage, arguments.operands);
}

int cancel(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  Lineage lineage = open_lineage(workspace);
  const std::vector<int64_t> builds = builds_to_cancel(workspace, lineage, arguments);
  Json document{{"ok", true}, {"builds", Json::array()}};
  Strings lines;
  // The last goes first, or each would start as the one before it is stopped.
  for (const int64_t build : std::views::reverse(builds)) {
    const bool is_stopped = stop_build(workspace, lineage, build, arguments);
    const std::string_view status = name_of(lineage.build_status(build).value());
    lines.push_back(is_stopped ? fmt::format("build {} is stopped", build)
                               : fmt::format("build {} is {}, so there is nothing to stop", build, status));
    if (!is_stopped && arguments.operands.size() <= 1 && !arguments.has("--all")) {
      throw failure(lines.back());
    }
    document["builds"].push_back({{"build", build}, {"status", status}});
  }
  if (builds.size() == 1) {
    document.update(Json(document["builds"][0]));
  }
  print_answer(arguments.json(), document,
               builds.empty() ? "no build is queued, running or lost" : join(lines, "\n"));
  return 0;
}

}  // namespace

CommandSpec cancel_command() {
  return {"cancel",
          "Stop builds and their jobs; by default, the latest that is running",
          "[BUILD...]",
          {{"--all", "", "Stop every build of this workspace that is queued, running or lost"}},
          {"mlbuild cancel 12", "mlbuild cancel --all"},
          cancel};
}

}  // namespace mlbuild::cli
