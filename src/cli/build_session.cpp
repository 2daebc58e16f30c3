#include "cli/build_session.h"

#include <map>
#include "base/units.h"
#include "cli/request.h"
#include "cli/unchanged_packages.h"
#include "os/interrupt.h"
#include "registry/registry.h"

namespace mlbuild::cli {
namespace {

BuildPlaces prepared_places(const Workspace& workspace) {
  workspace.prepare_state_folder();
  return places_of(workspace);
}

void count(const TargetReport& report, BuildSummary& summary) {
  BuildEnd& counts = summary.counts;
  summary.spent_seconds += report.times.paid();
  summary.spent_money += report.spent;
  switch (report.status) {
    case Status::Ran:
      ++counts.ran;
      break;
    case Status::Cached:
      ++counts.cached;
      summary.saved_seconds += report.target->sweep ? 0 : report.result->seconds;
      summary.saved_money += report.target->sweep ? 0 : report.result->cost;
      break;
    case Status::Stale:
      ++summary.stale;
      break;
    case Status::Skipped:
      ++counts.skipped;
      break;
    case Status::Failed:
      ++counts.failed;
      counts.status = report.is_trial ? counts.status : "failed";
      break;
  }
}

}  // namespace

BuildSession::BuildSession(const Workspace& workspace, Spawner& spawner, const BuildOptions& options,
                           const Arguments& arguments)
    : arguments_(arguments),
      terminal_({arguments.has("--quiet")}),
      history_(workspace),
      context_(prepared_places(workspace), options, spawner, terminal_, history_) {
  context_.registered = [this, &workspace](const std::string& reference) {
    return Registry(workspace, context_.store, context_.shared).obtain(reference).runs.at(0).record.result;
  };
}

/// A hit in the shared cache may turn out to lack its files only when a later step needs them. The graph is
/// then gone through again, and this time that target runs.
std::vector<const TargetReport*> BuildSession::run_passes(const Graph& graph) {
  std::map<std::string, const TargetReport*> ran;
  while (true) {
    std::vector<const TargetReport*> reports = passes_.back().build();
    const bool again = std::ranges::any_of(reports, &TargetReport::lost_input) && interrupt_count() == 0;
    for (const TargetReport*& report : reports) {
      if (again && report->status == Status::Ran) {
        ran[report->target->label.text()] = report;
      } else if (!ran.empty() && report->status == Status::Cached &&
                 ran.contains(report->target->label.text())) {
        report = ran.at(report->target->label.text());
      }
    }
    if (!again) {
      return reports;
    }
    passes_.emplace_back(context_, graph);
  }
}

BuildSummary BuildSession::build(const Graph& graph, const UnchangedTargets& unchanged) {
  if (graph.targets.size() > kMostListed || !unchanged.keys.empty()) {
    terminal_.only_count_cached();
  }
  passes_.emplace_back(context_, graph);
  if (!context_.options.dry_run) {
    Strings words{"mlbuild"};
    std::ranges::transform(arguments_.words, std::back_inserter(words), shell_word);
    history_.begin({join(words, " "), arguments_.value("--experiment").value_or(""), unix_milliseconds()});
    context_.store.note_uses(unchanged.keys);
    if (on_numbered) {
      on_numbered(history_.number());
    }
  }

  BuildSummary summary;
  summary.reports = run_passes(graph);
  context_.shared.finish();
  summary.counts.status = "done";
  summary.counts.cached = unchanged.keys.size() - std::min(unchanged.keys.size(), unchanged.also_in_graph);
  summary.saved_seconds = unchanged.seconds;
  for (const TargetReport* report : summary.reports) {
    count(*report, summary);
  }
  if (interrupt_count() > 0) {
    summary.counts.status = "cancelled";
  }
  summary.number = history_.finish(summary.counts);
  context_.save_memory();
  return summary;
}

}  // namespace mlbuild::cli
