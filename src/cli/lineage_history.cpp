#include "cli/lineage_history.h"

namespace mlbuild::cli {

LineageHistory::LineageHistory(const Workspace& workspace)
    : workspace_(workspace), baselines_(workspace.lineage_file()), git_(workspace) {}

void LineageHistory::begin(BuildStart start) {
  recorder_.emplace(workspace_.lineage_file(), std::move(start));
}

std::optional<BuildHistory::Previous> LineageHistory::previous(const std::string& label) {
  std::optional<Baseline> baseline = baselines_.of(label);
  if (!baseline) {
    return std::nullopt;
  }
  return Previous{Manifest(std::move(baseline->manifest)), baseline->last_run_failed};
}

void LineageHistory::run_started(const RunRecord& record) {
  recorder_.value().run_started(record);
}

void LineageHistory::run_ended(const RunDetails& details) {
  recorder_.value().run_ended(details);
}

void LineageHistory::run_found(const RunDetails& details) {
  recorder_.value().run_found(details);
}

void LineageHistory::outputs_placed(const std::string& label, const std::string& run) {
  recorder_.value().outputs_placed(label, run);
}

void LineageHistory::members_placed(const std::string& label, const Strings& members) {
  recorder_.value().members_placed(label, members);
}

std::optional<int64_t> LineageHistory::finish(const BuildEnd& end) {
  return recorder_ ? std::optional(recorder_->finish(end)) : std::nullopt;
}

}  // namespace mlbuild::cli
