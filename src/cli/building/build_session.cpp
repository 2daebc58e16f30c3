#include "cli/building/build_session.h"

#include <fmt/format.h>

#include "base/clock.h"
#include "cli/run_lookup.h"
#include "os/process/interrupt.h"
#include "registry/registry.h"
#include "registry/signature.h"
#include "team/sender.h"

namespace mlbuild::cli {
namespace {

void count_hit(double seconds, double money, BuildSummary& summary) {
  ++summary.counts.cached;
  summary.saved_seconds += seconds;
  summary.saved_money += money;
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
      count_hit(report.saved_seconds(), report.saved_money(), summary);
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

/// `reference` is RUN, or RUN#OUTPUT. The result has only the outputs that are meant.
Named<Result> result_of_run(const Workspace& workspace, const std::string& reference, Engine& engine) {
  Store& store = engine.store();
  const size_t mark = reference.find('#');
  Lineage lineage = open_lineage(workspace);
  const RunNumber run = look_up_run(workspace, lineage, reference.substr(0, mark), Prefer::PresentOutputs);
  const RunRecord record = lineage.run(run).record;
  if (record.status != RunStatus::Done) {
    throw failure(fmt::format("run {} is {}, so it made nothing", run, name_of(record.status)));
  }
  // Only the store's record has the times of the files.
  Result result = store.record_of(record.result).value_or(record).result;
  const std::span<const MadeOutput> named = named_outputs(result.outputs);
  result.outputs = std::vector(named.begin(), named.end());
  if (mark != std::string::npos) {
    const std::string picked = reference.substr(mark + 1);
    const Strings known = names_of(result.outputs);
    if (!contains(known, picked)) {
      throw failure(fmt::format("run {} has no output {}", run, quote(picked)), choice_hint(picked, known));
    }
    std::erase_if(result.outputs, [&](const MadeOutput& output) { return output.name != picked; });
  }
  for (const MadeOutput& output : result.outputs) {
    if (!store.has_content(output.content, "") && !engine.shared().supply_output(record, output.content)) {
      throw failure(
          fmt::format("the store no longer has the output {} of run {}", output.name, run),
          fmt::format("`mlbuild apply {}` and a build make it again; a tag keeps a run from gc", run));
    }
  }
  return {record.label, std::move(result)};
}

}  // namespace

RegisteredResults registered_results(const Workspace& workspace, Engine& engine) {
  return [&workspace, &engine](const std::string& request) {
    if (request.starts_with("run:")) {
      return result_of_run(workspace, request.substr(request.find(':') + 1), engine);
    }
    const std::string reference = request.substr(0, request.find('\n'));
    Registry registry(workspace, engine.store(), engine.shared());
    const Registry::Found found = registry.find(reference);
    const ProvenanceBundle bundle = registry.obtain(found.reference());
    if (reference != request) {
      const EcdsaKey key(workspace.on_disk(request.substr(reference.size() + 1)), EcdsaKey::Part::Public);
      verify_version(found, bundle, engine.store(), key);
    }
    return Named<Result>{"registry:" + reference, bundle.runs.at(0).record.result};
  };
}

BuildStart build_start(const Arguments& arguments) {
  const Strings words = Masker(credential_variables(Variables::of_process().all())).words(arguments.words);
  return {"mlbuild " + join(transformed(words, shell_word), " "),
          arguments.value("--experiment").value_or(""), unix_milliseconds()};
}

BuildSession::BuildSession(const Workspace& workspace, Spawner& spawner, const BuildOptions& options,
                           const Arguments& arguments)
    : workspace_(workspace),
      arguments_(arguments),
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
  std::optional<team::Sender> sender;
  if (!dry_run_) {
    BuildStart start = build_start(arguments_);
    start.number = number;
    history_.begin(std::move(start));
    sender.emplace(workspace_, engine_.store(), engine_.shared());
    for (const RememberedHit* hit : summary.unchanged) {
      history_.run_reused(hit->run);
    }
  }

  summary.reports = engine_.build(graph);
  for (const RememberedHit* hit : summary.unchanged) {
    count_hit(hit->saved_seconds, hit->saved_money, summary);
  }
  for (const TargetReport* report : summary.reports) {
    count(*report, summary);
  }
  if (interrupt_count() > 0) {
    summary.counts.status = RunStatus::Cancelled;
  }
  if (sender) {
    summary.number = history_.recorder().finish(summary.counts);
    sender->finish();
  }
  return summary;
}

}  // namespace mlbuild::cli
