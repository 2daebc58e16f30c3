#include <fmt/format.h>

#include "base/parallel.h"
#include "cli/build_session.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/request.h"
#include "os/interrupt.h"

namespace mlbuild::cli {
namespace {

int shell(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  Spawner spawner;
  PackageSet packages(workspace, overrides_of(arguments, workspace));
  const Label label = workspace.parse_label(arguments.operands[0]).label;
  Graph graph = load_graph(workspace, packages, {{Pattern::Scope::Target, label}}, LoadPurpose::Build);
  Target target = *graph.targets.back();
  target.executor = "local";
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

  BuildContext& context = session.context();
  const Action action = session.scheduler().describe(target);
  Job job{action,
          action.gpus > 0 ? Strings(context.gpus->begin(), context.gpus->begin() + action.gpus) : Strings()};
  job.on_notice = [&](const std::string& text) { session.terminal().notice(text); };
  for (const Material& material : action.materials) {
    if (material.producer != nullptr && !context.shared.supply(material.result->run, material.scan.content)) {
      throw SupplyFailed(material.producer->label.text());
    }
  }
  if (action.environment) {
    job.environment = context.environments.provide(*action.environment);
  }
  if (target.checkpoint) {
    job.checkpoint = {context.store.scratch_path(), {}};
    make_folders(job.checkpoint->folder + "/checkpoint");
  }
  const int status = context.executor.open_shell(job);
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
          1,
          1,
          {kSetOption},
          {"mlbuild shell //models:train"},
          shell};
}

}  // namespace mlbuild::cli
