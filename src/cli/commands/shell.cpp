#include <fmt/format.h>

#include "base/parallel.h"
#include "cli/building/build_session.h"
#include "cli/building/request.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "os/process/interrupt.h"

namespace mlbuild::cli {
namespace {

int shell(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  Spawner spawner;
  PackageSet packages(workspace, overrides_of(arguments, workspace));
  const Label label = workspace.parse_label(arguments.operands[0]).label;
  Graph graph = load_graph(workspace, packages, {{Pattern::Scope::Target, label}}, LoadPurpose::Build);
  const Target& target = *graph.targets.back();
  if (graph.requested.size() != 1 || target.kind != Target::Kind::Command) {
    throw usage_error(label.text() + " is not one target with a command",
                      graph.requested.size() > 1
                          ? "name one member of the matrix, such as " + shell_word(target.label.text())
                          : "");
  }
  graph.targets.pop_back();
  graph.requested.clear();

  catch_interrupts();
  BuildSession session(workspace, spawner, {.jobs = static_cast<int>(processor_count())}, arguments);
  if (!session.build(graph).ok()) {
    throw_if_interrupted();
    throw failure(fmt::format("what {} needs could not be built", label.text()));
  }

  const int status = session.engine().open_shell(target);
  if (arguments.json()) {
    print_json({{"ok", status == 0}, {"exit_status", status}});
  }
  return status;
}

}  // namespace

CommandSpec shell_command() {
  return {"shell",
          "Build what a target needs, and open a terminal in its sandbox",
          "LABEL",
          {kSetOption},
          {"mlbuild shell //models:train"},
          shell};
}

}  // namespace mlbuild::cli
