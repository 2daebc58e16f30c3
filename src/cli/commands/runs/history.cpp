#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/run_lookup.h"
#include "lineage/runs_csv.h"

namespace mlbuild::cli {
namespace {

int run_history(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  Lineage lineage = open_lineage(workspace, arguments.operands);
  const RunNumber run = look_up_run(workspace, lineage, arguments.operands[0], Prefer::PresentOutputs);
  const Metrics history = lineage.history(run);
  if (arguments.json()) {
    const auto step_of = [](const Metric& metric) {
      return metric.step == Metric::kNoStep ? Json() : Json(metric.step);
    };
    const Json document{{"ok", true},
                        {"run", run},
                        {"name", transformed(history, &Metric::name)},
                        {"step", transformed(history, step_of)},
                        {"value", transformed(history, &Metric::value)}};
    print_json_text(document.dump(-1, ' ', false, Json::error_handler_t::replace));
    return 0;
  }
  fmt::print("{}", csv_line({"name", "step", "value"}));
  for (const Metric& metric : history) {
    fmt::print("{}", csv_line({metric.name, metric.step == Metric::kNoStep ? "" : std::to_string(metric.step),
                               fmt::to_string(metric.value)}));
  }
  return 0;
}

}  // namespace

CommandSpec history_command() {
  return {
      .name = "history",
      .summary = "Print every value that a run reported, as CSV",
      .operands = "RUN|LABEL",
      .examples = {"mlbuild history 12 > curves.csv"},
      .run = run_history,
  };
}

}  // namespace mlbuild::cli
