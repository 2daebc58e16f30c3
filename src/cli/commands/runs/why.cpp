#include <fmt/format.h>

#include "cli/command.h"
#include "cli/output/layout.h"
#include "cli/output/run_json.h"
#include "cli/output/run_text.h"
#include "cli/run_lookup.h"

namespace mlbuild::cli {
namespace {

/// It has one of the two runs at least.
struct Explanation {
  std::string label;
  std::optional<StoredRun> last;
  std::optional<StoredRun> present;  ///< The run behind its outputs.
};

std::vector<Explanation> explain(const Workspace& workspace, const std::string& text) {
  Lineage lineage = open_lineage(workspace, {text});
  const sqlite::Transaction snapshot = lineage.snapshot();
  const auto load = [&](const std::optional<RunNumber>& number) {
    return number ? std::optional(lineage.run(*number)) : std::nullopt;
  };
  if (!looks_like_label(text)) {
    StoredRun run = lineage.run(look_up_run(workspace, lineage, text, Prefer::LastRun));
    const std::string label = run.record.label;
    return {{label, std::move(run), load(lineage.present_run(label))}};
  }
  std::vector<Explanation> explanations;
  for (const std::string& label : recorded_labels(workspace, lineage, text)) {
    explanations.push_back({label, load(lineage.last_run(label)), load(lineage.present_run(label))});
  }
  return explanations;
}

void print_run(const StoredRun& run) {
  print_wrapped(run_headline(run));
  if (!run.note.empty()) {
    print_wrapped("  note: " + printable(run.note));
  }
  if (run.build == 0) {
    print_wrapped("  its result came from the cache; where it ran, it did so because:");
  } else {
    print_wrapped(fmt::format("  it ran in build {} because:", run.build));
  }
  for (const std::string& reason : run.record.reasons) {
    print_wrapped(fmt::format("    {}", printable(reason)));
  }
  if (run.record.reasons.empty()) {
    fmt::print("    no cause was recorded\n");
  }
  if (!run.record.error.empty()) {
    print_wrapped(fmt::format("  it ended with: {}", printable(run.record.error)));
  }
}

void print_explanation(const Explanation& explanation) {
  const auto& [label, last, present] = explanation;
  if (last) {
    print_run(*last);
  }
  if (present && (!last || last->number != present->number)) {
    print_wrapped(fmt::format("{}the present outputs of {} come from run {}:", last ? "\n" : "",
                              printable(label), present->number));
    print_run(*present);
  }
}

Json explained_run_json(const std::optional<StoredRun>& run) {
  if (!run) {
    return nullptr;
  }
  Json json = run_summary_json(*run);
  json["reasons"] = run->record.reasons;
  return json;
}

int run_why(const Arguments& arguments) {
  const std::vector<Explanation> explanations = explain(Workspace::find(), arguments.operands[0]);
  if (arguments.json()) {
    Json targets = Json::object();
    for (const auto& [label, last, present] : explanations) {
      targets[label] = {{"last_run", explained_run_json(last)},
                        {"outputs_from", explained_run_json(present)}};
    }
    print_json({{"ok", true}, {"targets", targets}});
    return 0;
  }
  for (const Explanation& explanation : explanations) {
    fmt::print("{}", &explanation == explanations.data() ? "" : "\n");
    print_explanation(explanation);
  }
  return 0;
}

}  // namespace

CommandSpec why_command() {
  return {
      .name = "why",
      .summary = "Say why a target last ran, with old and new values",
      .operands = "LABEL|RUN",
      .examples = {"mlbuild why //models:fashion_train", "mlbuild why 12"},
      .run = run_why,
  };
}

}  // namespace mlbuild::cli
