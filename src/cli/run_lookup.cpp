#include "cli/run_lookup.h"

#include <fmt/format.h>

namespace mlbuild::cli {

Lineage open_lineage(const Workspace& workspace) {
  std::optional<Lineage> lineage = Lineage::open(workspace.lineage_file());
  if (!lineage) {
    throw failure("nothing has been built in this workspace yet");
  }
  return std::move(*lineage);
}

Strings recorded_labels(const Workspace& workspace, Lineage& lineage, const std::string& text) {
  const std::string label = workspace.parse_label(text).label.text();
  if (lineage.last_run(label) || lineage.present_run(label)) {
    return {label};
  }
  Strings members = lineage.labels(label + "[");
  if (members.empty()) {
    throw failure(printable(label) + " has no recorded run",
                  printable(spelling_hint(label, lineage.labels())));
  }
  return members;
}

RunNumbers look_up_runs(const Workspace& workspace, Lineage& lineage, const std::string& text,
                        Prefer prefer) {
  if (!looks_like_label(text)) {
    if (const std::optional<RunNumber> run = lineage.find_run(text)) {
      return {*run};
    }
    if (text.empty() || text.find_first_not_of("0123456789abcdef") != std::string::npos) {
      throw usage_error(quote(text) + " is neither a label nor a run's number",
                        "a label looks like //package:name, or :name for this folder's");
    }
    throw failure("there is no run " + text, "`mlbuild runs` lists them");
  }
  RunNumbers runs;
  for (const std::string& label : recorded_labels(workspace, lineage, text)) {
    const std::optional<RunNumber> last = lineage.last_run(label);
    const std::optional<RunNumber> present = lineage.present_run(label);
    if (present && (!last || prefer == Prefer::PresentOutputs)) {
      runs.push_back(*present);
    } else if (last) {
      runs.push_back(*last);
    }
  }
  if (runs.empty()) {
    throw failure(printable(text) + " has no recorded run");
  }
  return runs;
}

RunNumber look_up_run(const Workspace& workspace, Lineage& lineage, const std::string& text, Prefer prefer) {
  const RunNumbers runs = look_up_runs(workspace, lineage, text, prefer);
  if (runs.size() > 1) {
    throw usage_error(fmt::format("{} stands for {} targets", printable(text), runs.size()),
                      "name one, such as " + printable(shell_word(lineage.summary(runs[0]).record.label)));
  }
  return runs[0];
}

}  // namespace mlbuild::cli
