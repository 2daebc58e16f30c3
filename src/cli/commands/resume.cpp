#include <fmt/format.h>

#include "cli/building/detach.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "cli/run_lookup.h"

namespace mlbuild::cli {
namespace {

std::vector<int64_t> builds_to_resume(const Workspace& workspace, const Strings& operands) {
  Lineage lineage = open_lineage(workspace);
  std::vector<int64_t> builds = look_up_builds(lineage, operands);
  for (const int64_t build : builds) {
    if (const RunStatus status = lineage.build_status(build).value(); status != RunStatus::Lost) {
      throw failure(
          fmt::format("build {} is {}, and only a lost build can be resumed", build, name_of(status)));
    }
  }
  for (const OpenBuild& build :
       operands.empty() ? open_builds(workspace, lineage) : std::vector<OpenBuild>()) {
    if (build.status == RunStatus::Lost) {
      builds.push_back(build.number);
    }
  }
  return builds;
}

int resume_builds(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  const std::vector<int64_t> builds = builds_to_resume(workspace, arguments.operands);
  std::vector<int64_t> resumed;
  Strings notes;
  for (const int64_t build : builds) {
    // One that cannot be resumed must not hold up the others.
    try {
      if (resume_build(workspace, build, notes)) {
        resumed.push_back(build);
      }
    } catch (const Error& error) {
      print_notice(
          fmt::format("{}; {}", error.what(), error.hint().empty() ? "it stays lost" : error.hint()));
    }
  }
  sort_unique(notes);
  std::ranges::for_each(notes, print_notice);
  const bool ok = resumed.size() == builds.size();
  print_answer(arguments.json(), {{"ok", ok}, {"resumed", resumed}},
               builds.empty() ? "no build is lost" : "resumed " + counted(resumed.size(), "build"));
  return ok ? 0 : 1;
}

}  // namespace

CommandSpec resume_command() {
  return {
      "resume",
      "Queue lost builds again, with their frozen sources",
      "[BUILD...]",
      {},
      {"mlbuild resume", "mlbuild resume 12"},
      resume_builds,
      "A detached build is lost if its process was killed, as by a restart. Without a number, all the lost "
      "builds of this workspace are resumed, in their order."};
}

}  // namespace mlbuild::cli
