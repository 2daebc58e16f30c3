#include <fmt/format.h>

#include "base/clock.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "cli/queue/saved_build.h"
#include "lineage/rows/build_rows.h"

namespace mlbuild::cli {
namespace {

int list_builds(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  std::optional<Lineage> lineage = Lineage::open(workspace.lineage_file());
  const std::vector<OpenBuild> builds = lineage ? open_builds(workspace, *lineage) : std::vector<OpenBuild>();
  Json listed = Json::array();
  std::vector<Strings> rows{{"BUILD", "STATUS", "AGE", "COMMAND"}};
  for (const OpenBuild& build : builds) {
    const BuildStart start = read_build_start(lineage->database(), build.number);
    const double age = static_cast<double>(unix_milliseconds() - start.started_ms) / 1000;
    if (arguments.json()) {
      listed.push_back({{"build", build.number},
                        {"status", name_of(build.status)},
                        {"since", time_text(start.started_ms)},
                        {"experiment", start.experiment.empty() ? Json() : Json(start.experiment)},
                        {"command", start.command}});
    } else {
      rows.push_back({std::to_string(build.number), std::string(name_of(build.status)), duration_text(age),
                      printable(start.command)});
    }
  }
  print_verbatim(
      arguments.json(), {{"ok", true}, {"builds", std::move(listed)}},
      builds.empty() ? "no build is queued, running or lost\n" : table_text(rows, width_of(stdout)));
  if (!arguments.json() && std::ranges::count(builds, RunStatus::Lost, &OpenBuild::status) > 0) {
    print_notice("`mlbuild resume` starts the lost ones again");
  }
  for (const int64_t build : arguments.json() ? std::vector<int64_t>() : marked_failures(workspace)) {
    print_notice(fmt::format("build {0} failed: mlbuild logs --build {0}", build));
  }
  return 0;
}

}  // namespace

CommandSpec builds_command() {
  return {"builds",   "List the builds that are queued, running or lost", "", {}, {"mlbuild builds"},
          list_builds};
}

}  // namespace mlbuild::cli
