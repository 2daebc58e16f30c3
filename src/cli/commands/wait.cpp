#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "cli/queue/saved_build.h"
#include "cli/run_lookup.h"
#include "lineage/locks.h"
#include "os/fs/files.h"
#include "os/process/interrupt.h"

namespace mlbuild::cli {
namespace {

/// With those that have failed already, so that the answer does not depend on how soon `wait` is called.
std::vector<int64_t> builds_to_wait_for(const Workspace& workspace, Lineage& lineage) {
  std::vector<int64_t> builds = transformed(open_builds(workspace, lineage), &OpenBuild::number);
  std::ranges::copy_if(marked_failures(workspace), std::back_inserter(builds),
                       [&](int64_t build) { return lineage.build_status(build).has_value(); });
  sort_unique(builds);
  return builds;
}

/// A build writes its reports after its status, so this waits for its process.
RunStatus await_build(const Workspace& workspace, Lineage& lineage, int64_t build) {
  for (double pause = 0.01; is_build_alive(workspace.lineage_file(), build);
       pause = std::min(pause * 1.2, 0.2)) {
    interruptible_sleep(pause);
  }
  return lineage.build_status(build).value();
}

std::string ending_text(const Workspace& workspace, int64_t build, RunStatus status) {
  if (status == RunStatus::Failed) {
    return fmt::format("build {0} failed: mlbuild logs --build {0}", build);
  }
  const bool can_resume = status == RunStatus::Lost && status_of(saved_build_file(workspace, build)).exists();
  return fmt::format("build {} is {}", build, name_of(status)) +
         (can_resume ? fmt::format(": mlbuild resume {}", build) : "");
}

int wait_for_builds(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  const bool is_named = !arguments.operands.empty();
  std::optional<Lineage> lineage =
      is_named ? open_lineage(workspace) : Lineage::open(workspace.lineage_file());
  const std::vector<int64_t> builds = is_named  ? look_up_builds(*lineage, arguments.operands)
                                      : lineage ? builds_to_wait_for(workspace, *lineage)
                                                : std::vector<int64_t>();
  catch_interrupts();
  Json ended = Json::array();
  bool ok = true;
  for (const int64_t build : builds) {
    const RunStatus status = await_build(workspace, *lineage, build);
    ok = ok && status == RunStatus::Done;
    ended.push_back({{"build", build}, {"status", name_of(status)}});
    if (!arguments.json()) {
      print_wrapped(ending_text(workspace, build, status));
      fflush(stdout);
    }
  }
  for (const int64_t build : builds) {
    remove_tree(failure_mark(workspace, build));
  }
  print_verbatim(arguments.json(), {{"ok", ok}, {"builds", std::move(ended)}},
                 builds.empty() ? "no build is queued or running\n" : "");
  return ok ? 0 : 1;
}

}  // namespace

CommandSpec wait_command() {
  return {"wait",
          "Wait for builds; by default, for all",
          "[BUILD...]",
          {},
          {"mlbuild wait", "mlbuild wait 12 13"},
          wait_for_builds,
          "It exits 1 unless all of them succeeded. Without a number, a detached build that failed earlier "
          "counts too, until one wait has told of it."};
}

}  // namespace mlbuild::cli
