#include <fmt/format.h>

#include "base/parallel.h"
#include "cli/building/request.h"
#include "cli/commands.h"
#include "cli/output/build_json.h"
#include "cli/output/layout.h"
#include "os/process/interrupt.h"

namespace mlbuild::cli {
namespace {

int accept(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  Spawner spawner;
  PackageSet packages(workspace, overrides_of(arguments, workspace));
  const Graph graph = load_graph(workspace, packages, patterns_of(arguments, workspace), LoadPurpose::Build);

  catch_interrupts();
  BuildSession session(workspace, spawner,
                       {.jobs = static_cast<int>(processor_count()),
                        .mode = BuildMode::Accept,
                        .keep_going = true,
                        .executor = arguments.value("--executor").value_or("")},
                       arguments);
  const BuildSummary summary = session.build(graph);
  throw_if_interrupted();
  Strings accepted;
  for (const TargetReport* report : summary.reports) {
    if (report->was_accepted) {
      accepted.push_back(report->label);
    }
  }
  if (arguments.json()) {
    Json document = build_json(summary);
    document["accepted"] = accepted;
    print_json(document);
  } else if (!accepted.empty()) {
    print_wrapped(fmt::format("accepted the edits to {}; `mlbuild lineage` shows them",
                              printable(join(accepted, ", "))));
  } else if (summary.ok()) {
    print_wrapped("nothing is stale, so there is nothing to accept");
  }
  return summary.ok() ? 0 : 1;
}

}  // namespace

CommandSpec accept_command() {
  return {"accept",
          "Keep a target's last result across edits that do not matter",
          "LABEL...",
          {kSetOption, {"--executor", "NAME", "Where it ran"}},
          {"mlbuild accept //models:train"},
          accept,
          "Nothing runs: mlbuild takes your word that the edits to the sources do not change the result, "
          "and records them in the lineage. It refuses if a param, an input or the host has changed too."};
}

}  // namespace mlbuild::cli
