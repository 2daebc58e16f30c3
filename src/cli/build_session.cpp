#include "cli/build_session.h"

#include "base/units.h"
#include "cli/request.h"
#include "cli/settled_packages.h"
#include "os/interrupt.h"

namespace mlbuild::cli {
namespace {

BuildPlaces prepared_places(const Workspace& workspace) {
  workspace.prepare_state_folder();
  // A remembered target is not told to the lineage again, so a new database needs them forgotten.
  if (!status_of(workspace.lineage_file()).exists()) {
    remove_tree(TargetMemory::file_in(workspace.state_folder()));
    remove_tree(SettledPackages::folder_in(workspace));
  }
  return places_of(workspace);
}

void count(const TargetReport& report, BuildSummary& summary) {
  BuildEnd& counts = summary.counts;
  switch (report.status) {
    case Status::Ran:
      ++counts.ran;
      break;
    case Status::Cached:
      ++counts.cached;
      summary.saved_seconds += report.target->sweep ? 0 : report.result->seconds;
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
      context_(prepared_places(workspace), options, spawner, terminal_, history_) {}

BuildSummary BuildSession::build(const Graph& graph, const SettledTargets& settled) {
  if (graph.targets.size() > kMostListed || !settled.keys.empty()) {
    terminal_.only_count_cached();
  }
  scheduler_.emplace(context_, graph);
  if (!context_.options.dry_run) {
    Strings words{"mlbuild"};
    std::ranges::transform(arguments_.words, std::back_inserter(words), shell_word);
    history_.begin({join(words, " "), arguments_.value("--experiment").value_or(""), unix_milliseconds()});
    context_.store.note_uses(settled.keys);
  }

  BuildSummary summary;
  summary.reports = scheduler_->build();
  summary.counts.status = "done";
  summary.counts.cached = settled.keys.size() - std::min(settled.keys.size(), settled.also_in_graph);
  summary.saved_seconds = settled.seconds;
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
