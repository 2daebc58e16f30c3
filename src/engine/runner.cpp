#include "engine/runner.h"

#include <fmt/format.h>

#include "base/first_few.h"
#include "base/path.h"
#include "base/units.h"
#include "cache/lazy_files.h"
#include "cache/recording.h"
#include "cache/stopped_trials.h"
#include "cache/variable_inputs.h"
#include "cache/workspace_inputs.h"
#include "engine/action_factory.h"
#include "engine/gates.h"
#include "engine/live_record.h"
#include "engine/materializer.h"
#include "graph/placeholder_check.h"
#include "os/machine.h"
#include "os/process/interrupt.h"
#include "store/run_folders.h"

namespace mlbuild {
namespace {

/// What the lineage shows of an action besides its key.
void add_facts(const Action& action, const Platform& platform, std::vector<Fact>& facts) {
  static const std::string processor = processor_model();
  facts.insert(facts.end(), {{"cpus", std::to_string(action.reserved_cpus())},
                             {"gpus", std::to_string(action.gpus)},
                             {"processor", processor},
                             {"executor", platform.settings().name}});
  for (size_t i = 0; i < action.urls.size(); ++i) {
    facts.push_back({i == 0 ? "url" : fmt::format("url{}", i + 1), action.urls[i]});
  }
  if (!action.secrets.empty()) {
    facts.push_back(action.urls.empty() ? Fact{std::string(kSearchedFact), join(action.secrets, ", ")}
                                        : Fact{"secret", action.secrets[0]});
  }
  const auto add_if = [&](bool condition, const char* name, const std::string& value) {
    if (condition) {
      facts.push_back({name, value});
    }
  };
  const std::string image = action.environment ? action.environment->recipe.image : "";
  add_if(action.nodes > 1, "nodes", std::to_string(action.nodes));
  add_if(!action.rule.empty(), "rule", action.rule);
  add_if(!image.empty(), "image", image);
  add_if(action.checkpoint, "checkpoint", action.grows.empty() ? "true" : "grows by " + action.grows);
  for (const Named<std::string>& version : action.data_versions) {
    facts.push_back({std::string(kDataFact) + version.name, version.value});
  }
  add_if(!action.caches.empty(), "caches", join(action.caches, ", "));
}

void add_cost(const StepTimes& times, const ExecutorSettings& executor, int nodes, RunRecord& record) {
  const double price = executor.price_per_hour;
  record.result.cost = price * nodes * times.paid() / 3600;
  if (price > 0) {
    record.facts.push_back({"cost", fmt::format("{:.6g}", record.result.cost)});
  }
  if (price > 0 || executor.kind != ExecutorSettings::Kind::Local) {
    for (const auto& [part, seconds] : {std::pair("queued", times.queued),
                                        {"startup", times.startup},
                                        {"environment", times.environment},
                                        {"transfer", times.transfer},
                                        {"run", times.run}}) {
      record.facts.push_back({fmt::format("seconds_{}", part), fmt::format("{:.3f}", seconds)});
    }
  }
}

/// Passes on what an executor says of one run. Until its first word, the run leaves no trace, so a source
/// that changes before then costs nothing.
class RunListener : public JobListener {
 public:
  RunListener(const BuildContext& context, const std::string& title, const Action& action, RunRecord& record)
      : context_(context), title_(title), action_(action), record_(record), reasons_(record.reasons) {}

  void queued() override { announce(RunStatus::Queued); }

  void started(const Resumption& resumption, const std::string& output_folder) override {
    resumed(resumption);
    announce(RunStatus::Running);
    context_.display.step_staged(title_, action_.outputs.empty() ? "" : output_folder);
  }

  void printed(std::string_view bytes) override { context_.display.step_output(title_, bytes); }
  void progressed(const Progress& progress) override {
    context_.display.step_progress(title_, progress);
    const int64_t ms = std::max<int64_t>(0, context_.clock.unix_milliseconds() - record_.started_ms);
    if (const std::optional<RunProgress> changes = live_.take(progress, ms)) {
      context_.history.run_progressed(record_.result.run, *changes);
    }
  }
  void notice(const std::string& text) override { context_.display.notice(text); }

  void resumed(const Resumption& resumption) {
    record_.reasons = reasons_;
    record_.reasons.insert(record_.reasons.end(), resumption.notes.begin(), resumption.notes.end());
    record_.continues = resumption.runs;
  }

 private:
  void announce(RunStatus status) {
    record_.status = status;
    context_.history.run_started(record_);
    if (std::exchange(announced_, true)) {
      return;
    }
    context_.display.step_started(title_, action_);
    for (const std::string& name : action_.secrets) {
      if (!context_.workspace.variables.find(name)) {
        notice(fmt::format("{} has the secret {}, which is not set", action_.label, name));
      }
    }
    if (action_.gpus > 0 && action_.environment && action_.environment->plainly_lacks_cuda()) {
      notice(fmt::format("{} has a GPU, but its environment {} has no CUDA packages", action_.label,
                         printable(action_.environment->recipe.name)));
    }
  }

  const BuildContext& context_;
  const std::string& title_;
  const Action& action_;
  RunRecord& record_;
  Strings reasons_;
  bool announced_ = false;
  LiveRecord live_;
};

/// The files that a commit has to hold for a run to be clean. Data is not expected in one.
std::vector<UsedInput> code_read(const ObservedInputs& inputs, const Job& job) {
  std::vector<UsedInput> files = files_read(inputs, *tree_shown(job, inputs));
  std::erase_if(files, [&](const UsedInput& file) {
    const bool is_lazy = job.view.lazy_top(file.name) != nullptr;
    return file.content.size > kMiB || (is_lazy && !is_code_or_configuration(file.name));
  });
  return files;
}

/// Which files an observed run used is known only afterwards.
void check_commit(const Job& job, const Outcome& outcome, BuildHistory& history, GitState& git) {
  if (outcome.workspace_inputs && git.state == "clean" &&
      (outcome.shown || !history.commit_has(code_read(*outcome.workspace_inputs, job)))) {
    git.state = "dirty";
  }
}

}  // namespace

void Runner::sign(const Target* target, const Job& job, RunRecord& record) {
  static const std::string user = author_name();
  static const std::string host = host_name();
  record.result.run = random_name(32);
  record.started_ms = context_.clock.unix_milliseconds();
  record.git = target != nullptr ? context_.history.git_state(*target, job) : GitState();
  record.user = user;
  record.host = host;
}

void Runner::note_unused_gpu(const Job& job, Platform& platform, const Target* target) {
  const bool would_take_one = target != nullptr && target->resources.gpus == Resources::kGpuIfAny;
  if (would_take_one && job.action.gpus == 0 && job.action.trainer && platform.gpus() > 0 &&
      !said_unused_gpu_.exchange(true)) {
    context_.display.notice(
        fmt::format("{} runs on the CPU and leaves a GPU unused, as the trainer's libtorch has no CUDA; {}",
                    job.action.label, kCudaTrainerHint));
  }
}

Run Runner::execute(Job& job, Executor& executor, const TargetReport& report) {
  Platform& platform = executor.platform();
  RunRecord record = begin_record(job);
  sign(report.target, job, record);
  add_facts(job.action, platform, record.facts);
  job.run = record.result.run;
  job.log_path = join_path(context_.workspace.log_folder(), job.run);
  record.reasons = report.reasons;
  note_unused_gpu(job, platform, report.target);
  RunListener listener(context_, report.target != nullptr ? report.label : job.action.label, job.action,
                       record);
  Outcome outcome = executor.run(job, listener);

  auto deferral = std::make_unique<InterruptDeferral>();
  listener.resumed(outcome.resumption);
  if (outcome.status == RunStatus::Stopped) {
    record.reasons.insert(record.reasons.begin(), std::exchange(outcome.error, {}));
  }
  // A job that was picked up began before this build.
  record.started_ms = std::min(
      record.started_ms, context_.clock.unix_milliseconds() - static_cast<int64_t>(1000 * outcome.times.run));
  check_commit(job, outcome, context_.history, record.git);
  if (outcome.workspace_inputs && !context_.workspace.tracked().empty()) {
    const ObservedInputs& used = *outcome.workspace_inputs;
    for (const Named<std::string>& version :
         context_.data.versions_with(files_read(used, *tree_shown(job, used)))) {
      outcome.facts.push_back({std::string(kDataFact) + version.name, version.value});
    }
  }
  add_cost(outcome.times, platform.settings(), job.action.nodes, record);
  Run run{job, std::move(record), std::move(outcome), false, {}, std::move(deferral)};
  try {
    store_result(job, run.outcome, run.record);
    run.is_stored = true;
  } catch (const Error& error) {
    run.trouble = error;
  }
  return run;
}

bool Runner::finish(Run run, TargetReport& report) {
  const Job& job = run.job;
  Outcome& outcome = run.outcome;
  RunRecord& record = run.record;
  try {
    if (run.is_stored) {
      outcome.conclude();
    }
  } catch (const Error& error) {
    run.trouble = error;
  }
  if (run.trouble) {
    // A run whose outputs are stored stays done, whatever kept them from reaching mlbuild-out.
    const bool stays_done = outcome.succeeded() && job.purpose != Job::Purpose::Repeat;
    outcome.fail(*run.trouble);
    if (stays_done) {
      outcome.hints.push_back("its outputs are stored: " + get_command_for(job.run));
    } else {
      end_record(job, outcome, context_.store, record);
    }
  }

  const bool is_stopped = outcome.status == RunStatus::Stopped;
  report.status = outcome.succeeded() ? Status::Ran : is_stopped ? Status::Stopped : Status::Failed;
  report.reasons = record.reasons;
  report.error = outcome.error;
  report.hints = outcome.hints;
  report.warnings = outcome.warnings;
  if (report.target != nullptr && !outcome.succeeded()) {
    std::ranges::move(misspelled_placeholders(*report.target), std::back_inserter(report.hints));
  }
  report.log_path = outcome.succeeded() ? "" : job.log_path;
  report.times = outcome.times;
  report.spent += record.result.cost;
  tell_what_is_kept(job, outcome, report);
  if (!outcome.succeeded() && !report.kept.empty()) {
    report.hints.push_back(report.kept);
  }

  if (is_stopped && job.stop_rule && report.target != nullptr) {
    report.result = put_stopped_trial(job, record, context_.store);
  }
  if (record.status != RunStatus::Done && report.target != nullptr) {
    add_scraped_metrics(*report.target, record.result, context_.store, context_.workspace);
  }
  if (is_stopped && report.result) {
    report.result->metrics = record.result.metrics;
  }

  RunDetails details{
      std::move(record), std::move(outcome.history), outcome.host_inputs, {}, outcome.workspace_inputs};
  if (report.target != nullptr) {
    add_scraped_history(*report.target, details, context_.store, context_.workspace);
  }
  add_trees(details, context_.store);
  context_.history.run_ended(details);
  return details.record.status == RunStatus::Done;
}

void Runner::record_stopped(const Target& target, const Job& job, Outcome outcome) {
  RunDetails details{begin_record(job), outcome.history, outcome.host_inputs, {}, outcome.workspace_inputs};
  RunRecord& record = details.record;
  sign(&target, job, record);
  record.result.run = job.run;
  record.started_ms -= static_cast<int64_t>(1000 * outcome.times.run);
  add_facts(job.action, context_.executors.local().platform(), record.facts);
  check_commit(job, outcome, context_.history, record.git);
  end_record(job, outcome, context_.store, record);
  store_derived(job, details, false);
}

void Runner::store_derived(const Job& job, RunDetails& details, bool reusable) {
  add_trees(details, context_.store);
  if (reusable) {
    {
      const FileLock contents = context_.store.layout().lock_contents(FileLock::Mode::Shared);
      put_indexed_result(job, details.record, context_.store, true);
    }
    index_.add_by_function(job, details.record.result);
  }
  context_.history.run_ended(details);
}

void Runner::record_acceptance(const Target& target, const Job& job, RunDetails& details) {
  RunRecord& record = details.record;
  sign(&target, job, record);
  record.facts = {{std::string(kAcceptedFact), record.result.accepted_from}};
  details.history = context_.store.get_history(record);
  store_derived(job, details, true);
}

Strings Runner::record_union(const Target& target, const Job& job, const Platform& platform,
                             RunDetails& details, bool reusable) {
  RunRecord& record = details.record;
  sign(&target, job, record);
  add_facts(job.action, platform, record.facts);
  if (details.workspace_inputs && record.git.state == "clean" &&
      !context_.history.commit_has(code_read(*details.workspace_inputs, job))) {
    record.git.state = "dirty";
  }
  if (record.result.log) {
    make_folders(context_.workspace.log_folder());
    write_file(join_path(context_.workspace.log_folder(), record.result.run),
               context_.store.get_bytes(record.result.log).value_or(""));
  }
  store_derived(job, details, reusable);
  return publisher_.publish_run(job, record, reusable);
}

void Runner::store_result(const Job& job, Outcome& outcome, RunRecord& record) {
  end_record(job, outcome, context_.store, record);
  if (!outcome.succeeded()) {
    return;
  }
  if (outcome.is_reusable(job)) {
    index_.add_by_function(job, record.result);
  }
  std::ranges::move(publisher_.publish_run(job, record, outcome.is_reusable(job)),
                    std::back_inserter(outcome.warnings));
  if (!outcome.is_reusable(job) && job.action.cache && job.purpose != Job::Purpose::Repeat) {
    context_.display.notice(fmt::format("{} changed while {} ran, so its result will not be reused",
                                        printable(outcome.changed_host_file), record.label));
  }
}

void Runner::tell_what_is_kept(const Job& job, const Outcome& outcome, TargetReport& report) {
  const std::string folder = run_folder(context_.store.layout(), job.run);
  if ((outcome.succeeded() && !outcome.has_leftovers) || !status_of(folder).exists()) {
    return;
  }
  if (!outcome.succeeded()) {
    report.kept = "what it wrote is kept until gc: " + get_command_for(job.run);
    return;
  }
  Strings names;
  for (const FolderEntry& entry : list_folder(join_path(folder, kLeftovers))) {
    names.push_back(printable(entry.name) + (entry.type == FolderEntry::Type::Folder ? "/" : ""));
  }
  report.warnings.push_back(fmt::format("what it wrote besides its outputs ({}) is kept until gc: {}",
                                        first_few(names), get_command_for(job.run)));
}

}  // namespace mlbuild
