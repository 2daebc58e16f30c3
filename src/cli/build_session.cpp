#include "cli/build_session.h"

#include "base/units.h"
#include "cli/request.h"
#include "os/interrupt.h"

namespace mlbuild::cli {
namespace {

/// In a larger graph, a line for each cached target would bury the others.
constexpr size_t kMostListed = 200;

BuildPlaces prepared_places(const Workspace& workspace) {
  workspace.prepare_state_folder();
  // A remembered target is not told to the lineage again, so a new database needs them forgotten.
  if (!status_of(workspace.lineage_file()).exists()) {
    remove_tree(TargetMemory::file_in(workspace.state_folder()));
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

BuildSession::BuildSession(const Workspace& workspace, const Graph& graph, Spawner& spawner,
                           const BuildOptions& options, const Arguments& arguments)
    : terminal_({arguments.has("--quiet"), graph.targets.size() <= kMostListed}),
      history_(workspace),
      context_(prepared_places(workspace), options, spawner, terminal_, history_),
      scheduler_(context_, graph) {
  if (!options.dry_run) {
    Strings words{"mlbuild"};
    std::ranges::transform(arguments.words, std::back_inserter(words), shell_word);
    history_.begin({join(words, " "), arguments.value("--experiment").value_or(""), unix_milliseconds()});
  }
}

BuildSummary BuildSession::build() {
  BuildSummary summary;
  summary.reports = scheduler_.build();
  summary.counts.status = "done";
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
