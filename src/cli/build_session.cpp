#include "cli/build_session.h"

#include "base/clock.h"
#include "os/process/interrupt.h"
#include "registry/registry.h"

namespace mlbuild::cli {
namespace {

/// What a sweep saves is counted with its trials.
void count_hit(const Result& result, bool is_sweep, BuildSummary& summary) {
  ++summary.counts.cached;
  summary.saved_seconds += is_sweep ? 0 : result.seconds;
  summary.saved_money += is_sweep ? 0 : result.cost;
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
      count_hit(*report.result, report.target->sweep != nullptr, summary);
      break;
    case Status::Stale:
      ++summary.stale;
      break;
    case Status::Stopped:
      ++summary.stopped;
      break;
    case Status::Skipped:
      ++counts.skipped;
      break;
    case Status::Failed:
      ++counts.failed;
      counts.status = report.is_trial ? counts.status : RunStatus::Failed;
      break;
  }
}

}  // namespace

RegisteredResults registered_results(const Workspace& workspace, Engine& engine) {
  return [&workspace, &engine](const std::string& reference) {
    return Registry(workspace, engine.store(), engine.shared()).obtain(reference).runs.at(0).record.result;
  };
}

BuildStart build_start(const Arguments& arguments) {
  const Strings words = Masker(credential_variables(Variables::of_process().all())).words(arguments.words);
  return {"mlbuild " + join(transformed(words, shell_word), " "),
          arguments.value("--experiment").value_or(""), unix_milliseconds()};
}

BuildSession::BuildSession(const Workspace& workspace, Spawner& spawner, const BuildOptions& options,
                           const Arguments& arguments)
    : arguments_(arguments),
      dry_run_(options.is_dry_run()),
      terminal_(arguments.has("--quiet")),
      history_(workspace),
      engine_(workspace, options, spawner, {terminal_, history_}, registered_results(workspace, engine_)) {}

BuildSummary BuildSession::build(const Graph& graph) {
  BuildSummary summary{.baseline = baseline_};
  summary.unchanged = engine_.prepare(graph);
  if (graph.targets.size() > kMostListed || !summary.unchanged.empty()) {
    terminal_.only_count_cached();
  }
  if (!dry_run_) {
    BuildStart start = build_start(arguments_);
    start.number = number;
    history_.begin(std::move(start));
  }

  summary.reports = engine_.build(graph);
  for (const RememberedHit* hit : summary.unchanged) {
    count_hit(hit->result, hit->is_sweep, summary);
  }
  for (const TargetReport* report : summary.reports) {
    count(*report, summary);
  }
  if (interrupt_count() > 0) {
    summary.counts.status = RunStatus::Cancelled;
  }
  if (!dry_run_) {
    summary.number = history_.recorder().finish(summary.counts);
  }
  return summary;
}

}  // namespace mlbuild::cli
