#include "engine/engine.h"

#include <map>

#include "base/path.h"
#include "graph/sweep_plan.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

std::string prepared_state_folder(const Workspace& workspace) {
  workspace.prepare_state_folder();
  return workspace.state_folder();
}

class NoticeListener : public JobListener {
 public:
  explicit NoticeListener(BuildDisplay& display) : display_(display) {}
  void notice(const std::string& text) override { display_.notice(text); }

 private:
  BuildDisplay& display_;
};

}  // namespace

Engine::Engine(const Workspace& workspace, BuildOptions options, Spawner& spawner, BuildDisplay& display,
               BuildHistory& history, RegisteredResults registered, const Clock& clock)
    : workspace_(workspace),
      options_(std::move(options)),
      display_(display),
      history_(history),
      clock_(clock),
      digests_(prepared_state_folder(workspace) + "/file-digests"),
      store_(workspace.store_folder(), digests_),
      shared_(workspace.cache, workspace.top, store_, std::bind_front(&BuildDisplay::notice, &display)),
      data_(workspace, store_, shared_, std::bind_front(&BuildDisplay::notice, &display)),
      outputs_(workspace.output_folder(), store_, workspace.outputs.link_above,
               std::bind_front(&LastResultIndex::outputs_of, &last_results_),
               std::bind_front(&BuildDisplay::notice, &display)),
      last_results_(LastResultIndex::file_in(workspace.state_folder())),
      worker_(spawner, store_, workspace.variables, workspace.root,
              {workspace.pins, std::bind_front(&Workspace::on_disk, &workspace), workspace.top,
               std::bind_front(&BuildDisplay::notice, &display)}),
      executors_(workspace, {options_.jobs, options_.executor, options_.dry_run}, store_, worker_,
                 std::bind_front(&BuildDisplay::notice, &display)),
      actions_(workspace, store_, data_, worker_.environments(), outputs_, clock),
      cache_(workspace, store_, shared_, outputs_, last_results_, history, worker_.analyzer()),
      publisher_(workspace, store_, shared_, worker_.analyzer()),
      runner_(workspace, store_, publisher_, display, history, clock),
      materializer_(workspace, store_, shared_, data_, outputs_, last_results_, cache_, history),
      builder_({actions_, cache_, runner_, materializer_, publisher_, data_}, workspace, options_, store_,
               executors_, worker_.environments(), display, clock) {
  actions_.registered = std::move(registered);
}

std::vector<Pattern> Engine::narrow(const std::vector<Pattern>& patterns, PackageSet& packages) {
  if (options_.force || options_.check) {
    return patterns;
  }
  return unchanged_.emplace(workspace_, options_, packages, store_, shared_, history_)
      .narrow(patterns, ReadChecker(workspace_, packages, digests_, actions_, cache_, executors_));
}

std::vector<const RememberedHit*> Engine::prepare(const Graph& graph) {
  for (const Target* target : graph.targets) {
    const Target& step = target->sweep ? target->sweep->trial : *target;
    actions_.check(step, executors_.for_target(step));
  }
  if (!unchanged_) {
    return {};
  }
  std::vector<const RememberedHit*> left_out = unchanged_->left_out(graph);
  std::vector<ActionKey> keys;
  for (const RememberedHit* hit : left_out) {
    keys.push_back(hit->result.key);
    if (!hit->reasons.empty()) {
      display_.target_finished(report_of(*hit));
    }
  }
  if (!options_.dry_run) {
    store_.note_uses(keys);
  }
  return left_out;
}

std::vector<const TargetReport*> Engine::build(const Graph& graph) {
  std::vector<const TargetReport*> reports = run_passes(graph);
  std::erase_if(reports, [](const TargetReport* report) { return names_share(report->label); });
  shared_.finish();
  if (!options_.dry_run && !options_.check) {
    drop_old_members(graph, reports);
  }
  if (unchanged_ && !options_.dry_run) {
    unchanged_->remember(graph, reports);
  }
  digests_.save();
  if (!options_.dry_run) {
    materializer_.note_uses();
    last_results_.save();
  }
  return reports;
}

/// A hit in the shared cache may turn out to lack its files only when a later step needs them. The graph is
/// then gone through again, and this time that target runs.
std::vector<const TargetReport*> Engine::run_passes(const Graph& graph) {
  std::map<std::string, const TargetReport*> finished;
  while (true) {
    std::vector<const TargetReport*> reports =
        passes_.emplace_back(graph, options_, builder_, executors_, last_results_, display_, clock_)
            .build(finished);
    if (std::ranges::none_of(reports, &TargetReport::lost_input) || interrupt_count() > 0) {
      return reports;
    }
    for (const TargetReport* report : reports) {
      if (report->started_at > 0 && !report->target->sweep &&
          (report->status == Status::Ran || report->status == Status::Failed)) {
        finished[report->label] = report;
      }
    }
  }
}

/// What a matrix or sweep no longer has leaves mlbuild-out, once all that it does have is there.
void Engine::drop_old_members(const Graph& graph, const std::vector<const TargetReport*>& reports) {
  std::map<Label, std::vector<Label>> members;
  const auto add = [&](const Label& label) {
    members[{label.package, std::string(label.declared_name())}].push_back(label);
  };
  for (const std::vector<TargetId>& matrix : graph.matrices) {
    if (std::ranges::all_of(matrix, [&](TargetId id) { return reports[id]->result.has_value(); })) {
      std::ranges::for_each(matrix, [&](TargetId id) { add(graph.targets[id]->label); });
    }
  }
  for (const auto& [matrix, labels] : std::exchange(members, {})) {
    materializer_.keep_only(matrix, labels, false);
  }
  for (size_t trial = graph.targets.size(); trial < reports.size(); ++trial) {
    add(reports[trial]->target->label);
  }
  for (size_t id = 0; !members.empty() && id < graph.targets.size(); ++id) {
    if (const Label& sweep = graph.targets[id]->label; reports[id]->result && members.contains(sweep)) {
      materializer_.keep_only(sweep, members.at(sweep), true);
    }
  }
}

int Engine::open_shell(const Target& target) {
  Job job = actions_.describe(target, executors_.local(), passes_.back().reports(), true);
  job.gpus = executors_.local().resources().take(job.action).gpus;
  materializer_.supply_inputs(job);
  NoticeListener listener(display_);
  return worker_.open_shell(job, listener);
}

DiscoveryRun Engine::discover(const Target& target, Strings ignored, JobListener& listener) {
  Job job = actions_.describe(target, executors_.local(), passes_.back().reports(), true);
  job.gpus = executors_.local().resources().take(job.action).gpus;
  job.is_discovery = true;
  job.ignored = std::move(ignored);
  job.run = random_name(32);
  job.log_path = join_path(workspace_.log_folder(), job.run);
  materializer_.supply_inputs(job);
  DiscoveryRun discovery = worker_.discover(std::move(job), listener);
  digests_.save();
  return discovery;
}

}  // namespace mlbuild
