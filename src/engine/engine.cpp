#include "engine/engine.h"

#include <map>

#include "base/first_few.h"
#include "base/path.h"
#include "engine/copy_back.h"
#include "engine/inputs/job_view.h"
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

Engine::Engine(const Workspace& workspace, BuildOptions options, Spawner& spawner, const Observers& observers,
               RegisteredResults registered)
    : workspace_(workspace),
      options_(std::move(options)),
      notice_(std::bind_front(&BuildDisplay::notice, &observers.display)),
      digests_(prepared_state_folder(workspace) + "/file-digests"),
      outputs_(workspace.output_folder(), store_, workspace.outputs.link_above,
               std::bind_front(&LastResultIndex::outputs_of, &last_results_), notice_),
      worker_(spawner, store_, workspace.variables, workspace.root_on_host(),
              {workspace.pins,
               std::bind_front(&Workspace::on_disk, &workspace),
               workspace.top,
               {},
               workspace.frozen}),
      executors_(workspace, {options_.jobs, options_.executor, options_.is_dry_run()}, store_, worker_,
                 notice_),
      context_{{workspace, store_, shared_, outputs_, last_results_, observers.history},
               options_,
               data_,
               executors_,
               worker_.environments(),
               observers.display,
               observers.history,
               observers.clock},
      inputs_(context_, std::move(registered)) {
  worker_.redirect_host_path = workspace.path_in_revision;
}

std::vector<Pattern> Engine::narrow(const std::vector<Pattern>& patterns, PackageSet& packages) {
  if (options_.forces() || options_.mode == BuildMode::Check) {
    return patterns;
  }
  return unchanged_.emplace(context_, packages).narrow(patterns, {context_, packages, inputs_, cache_});
}

bool Engine::hold(const RecordedReads& reads, const PackageSet& packages) {
  return ReadChecker(context_, packages, inputs_, cache_).hold(reads);
}

std::vector<const RememberedHit*> Engine::prepare(const Graph& graph) {
  for (const Target* target : graph.targets) {
    if (target->fault) {
      continue;
    }
    const Target& step = step_behind(target);
    if (!step.environment_parts.empty()) {
      worker_.environments().check(step.environment_parts);
    }
    actions_.check(step, executors_.for_target(step).platform());
  }
  if (!unchanged_) {
    return {};
  }
  std::vector<const RememberedHit*> left_out = unchanged_->left_out(graph);
  std::vector<ActionKey> keys;
  for (const RememberedHit* hit : left_out) {
    keys.push_back(hit->storage_key);
    if (hit->has_reasons) {
      context_.display.target_finished(report_of(*hit));
    }
  }
  if (!options_.is_dry_run()) {
    store_.note_uses(keys);
  }
  return left_out;
}

std::vector<const TargetReport*> Engine::build(const Graph& graph) {
  inputs_.freeze(graph);
  // Work on an environment holds up the checks that would find which targets may run.
  environments().before_work = [this, targets = graph.targets] { inputs_.keep(targets); };
  std::vector<const TargetReport*> reports = run_passes(graph);
  environments().before_work = nullptr;
  std::erase_if(reports, [](const TargetReport* report) { return names_share(report->label); });
  shared_.finish();
  if (!options_.is_dry_run() && options_.mode != BuildMode::Check && !options_.is_grid) {
    drop_old_members(graph, reports);
    copy_outputs_back(reports);
  }
  if (unchanged_ && !options_.is_dry_run()) {
    unchanged_->remember(graph, reports);
  }
  digests_.save();
  if (workspace_.listings) {
    workspace_.listings->get().save();
  }
  if (!options_.is_dry_run()) {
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
    std::vector<const TargetReport*> reports = passes_.emplace_back(graph, builder_).build(finished);
    if (std::ranges::none_of(reports, &TargetReport::lost_input) || interrupt_count() > 0) {
      return reports;
    }
    for (const TargetReport* report : reports) {
      if (report->started_at > 0 && !report->target->sweep &&
          (report->status == Status::Ran || report->status == Status::Failed ||
           report->status == Status::Stopped)) {
        finished[report->label] = report;
      }
    }
  }
}

/// It comes last, since the workspace must not change under the build's steps.
void Engine::copy_outputs_back(const std::vector<const TargetReport*>& reports) {
  for (const TargetReport* report : reports) {
    if (!report->target->copy_back || !report->result || !report->is_placed || report->is_trial ||
        interrupt_count() > 0) {
      continue;
    }
    const Strings left = copy_back(*report->target, *report->result, context_);
    if (!left.empty()) {
      notice_(fmt::format("{} did not copy back over your own {}; move that away to get the result there",
                          report->label, first_few(transformed(left, printable))));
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

Job Engine::describe_for_this_machine(const Target& target) {
  Platform& platform = executors_.local().platform();
  RecordedReads unused;
  Job job = actions_.describe(target, platform, passes_.back().reports(), unused);
  job.gpus = platform.resources().take(job.action).gpus;
  job.cpu_share = platform.resources().cpu_share();
  materializer_.supply_inputs(job);
  actions_.prepare_to_run(job, target, platform);
  return job;
}

int Engine::open_shell(const Target& target) {
  Job job = describe_for_this_machine(target);
  NoticeListener listener(context_.display);
  const GpuLease lease = executors_.local().lease_gpus(job, listener);
  return worker_.open_shell(job, listener);
}

DiscoveryRun Engine::discover(const Target& target, bool refuses_input, JobListener& listener) {
  Job job = describe_for_this_machine(target);
  const GpuLease lease = executors_.local().lease_gpus(job, listener);
  job.is_discovery = true;
  job.refuses_input = refuses_input;
  job.view.made.clear();  // Which outputs it uses is what the run is to find out.
  while (true) {
    job.run = random_name(32);
    job.log_path = join_path(workspace_.log_folder(), job.run);
    DiscoveryRun discovery = worker_.discover(job, listener);
    digests_.save();
    if (!meet_needs(job, discovery.outcome.needs, context_)) {
      return discovery;
    }
    listener.notice(job.action.label + " starts again: " + discovery.outcome.error);
    worker_.set_aside(discovery);
  }
}

void Engine::record_stopped(const Target& target, const DiscoveryRun& discovery) {
  // It was offered the outputs of all other targets, and its record names those that it used.
  Job job = discovery.job;
  std::erase_if(job.action.inputs, [&](const ActionInput& input) {
    const auto uses_it = [&](const Access& access) {
      return access.in_workspace && is_within(access.path, input.at);
    };
    return std::ranges::none_of(discovery.step->trace, uses_it);
  });
  std::erase_if(job.action.files, [&](const UsedInput& file) {
    return !file.is_source() && find_named(job.action.inputs, file.input_name()) == nullptr;
  });
  job.derive_key();
  runner_.record_stopped(target, job, discovery.outcome);
}

Strings Engine::packages_in_view() {
  RecordedReads unused;
  return InputReader(inputs_, unused).readable({SourcePattern()}).packages;
}

std::shared_ptr<const ObservedInputs> Engine::last_workspace_inputs(const Label& label) {
  return cache_.input_set(last_results_.find(label).value_or(Result()).workspace_inputs).inputs;
}

}  // namespace mlbuild
