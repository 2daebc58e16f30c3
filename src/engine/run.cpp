#include "engine/run.h"

#include <fmt/format.h>

#include "base/path.h"
#include "base/units.h"
#include "engine/describer.h"
#include "engine/differences.h"
#include "engine/outputs.h"
#include "executors/fetch.h"
#include "os/http.h"
#include "os/interrupt.h"
#include "os/machine.h"
#include "store/failed_runs.h"
#include "worker/output_collection.h"

namespace mlbuild {
namespace {

/// A quicker step is cheaper to run again after a power cut than to wait for the disk.
constexpr double kSecondsWorthSyncing = 2;

constexpr size_t kShortRunId = 16;

class Run {
 public:
  Run(BuildContext& context, Cache& cache, const RunRequest& request)
      : context_(context),
        cache_(cache),
        request_(request),
        action_(request.action),
        target_(*action_.target) {
    report_.target = &target_;
    report_.reasons = request.reasons;
  }

  TargetReport execute() {
    begin_record();
    try {
      open_checkpoint();
      attempt();
      if (attempt_.error) {
        throw Error(*attempt_.error);
      }
      const InterruptDeferral deferral;
      scans_ = scan_outputs(target_, join_path(attempt_.folder->path(), kOutputTree), context_.digests);
      warn_of_empty_folders();
      if (request_.compare != nullptr) {
        compare();
      }
      if (request_.compare == nullptr || request_.delivery == RunRequest::Delivery::Blobs) {
        commit();
      }
      record_.status = "done";
      report_.status = Status::Ran;
    } catch (const SourceChanged&) {
      throw;
    } catch (const Error& error) {
      fail(error);
    }
    end_record();
    return std::move(report_);
  }

 private:
  std::string log_path() const { return join_path(context_.places.logs, record_.result.run); }

  void begin_record() {
    record_.result.run = request_.run.empty() ? random_name(32) : request_.run;
    record_.status = action_.executor != nullptr ? "queued" : "running";
    record_.result.key = action_.key;
    record_.result.searched_working_folder = true;
    record_.label = target_.label.text();
    record_.manifest = action_.manifest.text();
    record_.inputs = used_inputs(action_);
    record_.started_ms = unix_milliseconds();
    record_.git = context_.history.git_state(action_);
    record_.user = request_.who.user;
    record_.host = request_.who.host;
    record_.facts = {{"cpus", std::to_string(action_.cpus)},
                     {"gpus", std::to_string(action_.gpus)},
                     {"processor", request_.who.processor},
                     {"executor", action_.executor != nullptr ? action_.executor->settings().name : "local"}};
    if (const Named<Value>* urls =
            target_.kind == Target::Kind::Fetch ? find_named(target_.params, "urls") : nullptr) {
      size_t count = 0;
      for (const std::string& url : urls->value.words()) {
        record_.facts.push_back({++count == 1 ? "url" : fmt::format("url{}", count), url_for_display(url)});
      }
      if (!target_.secrets.empty()) {
        record_.facts.push_back({"secret", target_.secrets[0]});
      }
    }
    if (!target_.rule.empty()) {
      record_.facts.push_back({"rule", target_.rule});
    }
    if (action_.environment && !action_.environment->recipe.image.empty()) {
      record_.facts.push_back({"image", action_.environment->recipe.image});
    }
    if (target_.checkpoint) {
      record_.facts.push_back({"checkpoint", target_.grows.empty() ? "true" : "grows by " + target_.grows});
    }
    if (!target_.caches.empty()) {
      record_.facts.push_back({"caches", join(target_.caches, ", ")});
    }
  }

  void open_checkpoint() {
    if (!target_.checkpoint || target_.kind != Target::Kind::Command || action_.executor != nullptr) {
      return;
    }
    using Start = Checkpoint::Start;
    const Start start = request_.compare != nullptr || request_.delivery == RunRequest::Delivery::Blobs
                            ? Start::Temporary
                        : request_.afresh ? Start::Empty
                                          : Start::Resume;
    checkpoint_.emplace(context_, cache_, action_, record_.result.run, start);
    record_.continues = checkpoint_->earlier_runs();
    report_.reasons.insert(report_.reasons.end(), checkpoint_->notes().begin(), checkpoint_->notes().end());
  }

  /// Called once the sources are staged, as a change before then starts over without a trace.
  void announce() {
    if (!std::exchange(announced_, true)) {
      record_.reasons = report_.reasons;
      context_.history.run_started(record_);
      context_.display.step_started(action_, report_.reasons);
      for (const std::string& name : target_.secrets) {
        if (!environment_variable(name)) {
          context_.display.notice(fmt::format("{} has the secret {}, which is not set", record_.label, name));
        }
      }
    }
  }

  void provide_environment(Job& job) {
    if (!action_.environment) {
      return;
    }
    if (action_.gpus > 0 && action_.environment->plainly_lacks_cuda()) {
      job.on_notice(fmt::format("{} has a GPU, but its environment {} has no CUDA packages", record_.label,
                                printable(action_.environment->recipe.name)));
    }
    const double began = steady_seconds();
    if (request_.environment != nullptr) {
      job.environment = *request_.environment;
    } else if (action_.executor == nullptr || action_.executor->cluster().shares_files()) {
      job.environment = context_.environments.provide(*action_.environment);
    }
    environment_seconds_ = steady_seconds() - began;
  }

  void attempt_far(const Job& job) {
    RemoteExecutor& executor = *action_.executor;
    Bundle bundle{.record = record_,
                  .caches = target_.caches,
                  .checkpoint = target_.checkpoint,
                  .grows = target_.grows,
                  .timeout = target_.timeout,
                  .afresh = request_.afresh,
                  .largest_store = executor.settings().max_size};
    for (const auto& [name, value] : action_.passed) {
      bundle.passed.push_back({name, value});
    }
    if (action_.environment) {
      bundle.environments = {*action_.environment};
    }
    if (job.environment) {
      bundle.installed = {*job.environment};
    }
    attempt_ = executor.run(job, bundle, [&] {
      record_.status = "running";
      context_.history.run_started(record_);
    });
    if (const std::optional<RunRecord>& far = attempt_.far_record) {
      record_.host = far->host;
      record_.continues = far->continues;
      report_.reasons.insert(report_.reasons.end(), far->reasons.begin(), far->reasons.end());
      record_.reasons = report_.reasons;
      std::erase_if(attempt_.facts, [](const Fact& fact) {
        return fact.name == "executor" || fact.name.starts_with("seconds_");
      });
    }
  }

  void set_fact(const Fact& fact) {
    if (Fact* known = find_named(record_.facts, fact.name)) {
      *known = fact;
    } else {
      record_.facts.push_back(fact);
    }
  }

  void account() {
    StepTimes& times = attempt_.times;
    times.environment += environment_seconds_;
    if (!attempt_.far_record) {
      times.run =
          std::max(0.0, steady_seconds() - started_ - times.queued - times.environment - times.transfer);
    }
    const ExecutorSettings* settings =
        find_named(context_.places.executors, find_named(record_.facts, "executor")->value);
    const double price = settings != nullptr ? settings->price_per_hour : 0;
    record_.result.seconds = times.run;
    report_.spent = record_.result.cost = price * times.paid() / 3600;
    report_.times = times;
    if (price > 0) {
      set_fact({"cost", fmt::format("{:.6g}", record_.result.cost)});
    }
    if (price > 0 || action_.executor != nullptr) {
      for (const auto& [part, seconds] : {std::pair("queued", times.queued),
                                          {"startup", times.startup},
                                          {"environment", times.environment},
                                          {"transfer", times.transfer},
                                          {"run", times.run}}) {
        set_fact({fmt::format("seconds_{}", part), fmt::format("{:.3f}", seconds)});
      }
    }
  }

  void attempt() {
    BuildDisplay& display = context_.display;
    Job job{action_, request_.gpus, log_path(),
            checkpoint_ ? std::optional(checkpoint_->files()) : std::nullopt};
    job.on_output = [&](std::string_view bytes) { display.step_output(target_, bytes); };
    job.on_progress = [&](const Progress& progress) { display.step_progress(target_, progress); };
    job.on_notice = [&](const std::string& text) { display.notice(text); };
    job.on_tainted = [&](const std::string& input) {
      if (checkpoint_) {
        checkpoint_->spoil(printable(input) + " was written to while it ran");
      }
    };
    job.on_staged = [&](const std::string& folder) {
      announce();
      display.step_staged(target_, folder);
    };
    if (target_.kind == Target::Kind::Fetch) {
      announce();
      attempt_ = run_fetch(job, context_.store);
    } else {
      provide_environment(job);
      if (action_.executor != nullptr) {
        attempt_far(job);
      } else {
        attempt_ = context_.executor.run(job);
      }
    }
    account();
    if (checkpoint_) {
      checkpoint_->close(attempt_);
    }
    for (const Fact& fact : attempt_.facts) {
      set_fact(fact);
    }
    report_.warnings = attempt_.warnings;
    report_.changed_host_file = attempt_.changed_host_file;
    record_.result.metrics = attempt_.metrics;
    record_.result.logged_params = attempt_.logged_params;
    record_.result.observed = attempt_.observed;
    if (attempt_.host_inputs) {
      host_inputs_ = encode(*attempt_.host_inputs);
      record_.result.host_inputs = Digest::of(host_inputs_);
    }
  }

  void warn_of_empty_folders() {
    for (size_t i = 0; i < scans_.size() && !attempt_.far_record; ++i) {
      const auto is_folder = [](const TreeEntry& entry) { return entry.content.is_folder(); };
      if (const Output& output = target_.outputs[i];
          scans_[i].tree && std::ranges::all_of(*scans_[i].tree, is_folder)) {
        report_.warnings.push_back(
            fmt::format("output {0} ({1}/) is empty; a step writes it to ${{{{outputs.{0}}}}}, or to {1}/ in "
                        "its working folder",
                        output.name, printable(output.path)));
      }
    }
  }

  void compare() {
    record_.facts.push_back({"check_of", request_.compare->run});
    report_.result = *request_.compare;
    report_.usable = true;
    const Strings differences = output_differences(scans_, join_path(attempt_.folder->path(), kOutputTree),
                                                   *request_.compare, context_.store);
    if (differences.empty()) {
      return;
    }
    const std::vector<RunRecord> stored = context_.store.results(action_.key);
    const auto found = std::ranges::find(stored, request_.compare->run,
                                         [](const RunRecord& record) { return record.result.run; });
    const std::string causes = likely_causes(record_, found != stored.end() ? &*found : request_.earlier);
    if (request_.delivery != RunRequest::Delivery::Blobs) {
      throw failure("--check: " + join(differences, "; "), causes);
    }
    report_.differences = differences;
    report_.hints = {causes};
  }

  /// The result is worth more than what it could seed.
  void store_checkpoint(bool sync) {
    try {
      record_.checkpoint = checkpoint_->store(sync);
    } catch (const Error& error) {
      report_.warnings.push_back(
          fmt::format("its checkpoint is not kept for a longer training: {}", error.what()));
    }
  }

  void commit() {
    Store& store = context_.store;
    Result& result = record_.result;
    const bool sync = result.seconds >= kSecondsWorthSyncing;
    const bool keeps = target_.cache && request_.delivery != RunRequest::Delivery::Blobs;
    const bool reusable = keeps && attempt_.changed_host_file.empty();
    const FileLock contents = store.layout().lock_contents(FileLock::Mode::Shared);

    if (checkpoint_ && reusable) {
      store_checkpoint(sync);
    }
    for (size_t i = 0; i < scans_.size(); ++i) {
      const Output& output = target_.outputs[i];
      store.put_moved(fmt::format("{}/{}/{}", attempt_.folder->path(), kOutputTree, output.path), scans_[i],
                      sync);
      result.outputs.push_back({output.name, output.path, scans_[i].content});
    }
    if (const std::optional<std::string> log = try_read_file(log_path())) {
      result.log = store.put_bytes(*log);
    }
    if (!attempt_.history.empty()) {
      record_.history = store.put_bytes(encode(attempt_.history));
    }
    if (!host_inputs_.empty()) {
      store.put_bytes(host_inputs_);
    }
    record_.status = "done";
    if (reusable) {
      store.put_result(record_, sync);
      context_.shared.share(record_);
    } else if (keeps && request_.delivery == RunRequest::Delivery::Outputs) {
      context_.display.notice(fmt::format("{} changed while {} ran, so its result will not be reused",
                                          printable(attempt_.changed_host_file), record_.label));
    }

    if (checkpoint_) {
      checkpoint_->remove();
    }
    // Scraped metrics go to the lineage, but not into the stored result, whose patterns may yet change.
    const Result stored = result;
    add_scraped_metrics(target_, result, store);
    if (request_.delivery == RunRequest::Delivery::Outputs &&
        !context_.outputs.place(target_.label, result.outputs)) {
      throw failure("its outputs were damaged in the store as they were written",
                    "run `mlbuild fsck`, and check the disk");
    }
    context_.memory.put(target_.label, reusable ? stored : Result{.seconds = result.seconds});
    report_.result = result;
    report_.usable = true;
  }

  void fail(const Error& error) {
    const bool interrupted = error.kind() == Error::Kind::Interrupted;
    // A run whose result is stored stays done, whatever kept it from reaching mlbuild-out.
    const bool is_stored = record_.status == "done";
    if (!is_stored) {
      record_.status = interrupted ? "cancelled" : "failed";
      record_.error = error.what();
      record_.result.outputs.clear();
      record_.result.seconds = report_.times.run > 0 ? report_.times.run : steady_seconds() - started_;
    }
    report_.status = Status::Failed;
    report_.error = error.what();
    report_.log_path = log_path();
    report_.hints = attempt_.hints;
    if (!error.hint().empty()) {
      report_.hints.push_back(error.hint());
    }
    if (is_stored) {
      report_.hints.push_back("its outputs are stored: " + get_command());
    } else if (attempt_.folder && target_.kind == Target::Kind::Command) {
      keep_what_it_wrote(context_.options.keep_failed && !interrupted);
    }
  }

  std::string get_command() const {
    return fmt::format("mlbuild get {} --to DIR", record_.result.run.substr(0, kShortRunId));
  }

  void keep_what_it_wrote(bool whole_folder) {
    const StoreLayout& layout = context_.store.layout();
    const std::string& run = record_.result.run;
    try {
      const std::string kept = whole_folder ? attempt_.folder->path() : context_.store.scratch_path();
      const bool wrote =
          request_.delivery != RunRequest::Delivery::Blobs &&
          collect_leftovers(target_, attempt_.folder->path(), attempt_.staged, join_path(kept, kLeftovers));
      if (wrote || whole_folder) {
        keep_failed_run(layout, run, kept);
      }
      if (whole_folder) {
        report_.hints.push_back("its folder is kept at " + printable(failed_run_folder(layout, run)));
      } else if (wrote) {
        replace_last_failed_run(layout, context_.places.top + record_.label, run);
      }
      if (wrote && request_.delivery == RunRequest::Delivery::Outputs) {
        report_.hints.push_back("what it wrote is kept until gc, or its next failure that writes: " +
                                get_command());
      }
    } catch (const Error& error) {
      report_.hints.push_back(fmt::format("what it wrote could not be kept: {}", error.what()));
    }
  }

  void end_record() {
    announce();
    RunDetails details{record_, std::move(attempt_.history), attempt_.host_inputs, {}};
    for (const Scan& scan : scans_) {
      if (scan.tree) {
        details.trees.emplace_back(scan.content.digest, scan.tree);
      }
    }
    for (const Material& material : action_.materials) {
      if (material.scan.tree) {
        details.trees.emplace_back(material.scan.content.digest, material.scan.tree);
      }
    }
    context_.history.run_ended(std::move(details));
    if (report_.status == Status::Ran && request_.compare == nullptr) {
      context_.history.outputs_placed(record_.label, record_.result.run);
    }
  }

  BuildContext& context_;
  Cache& cache_;
  const RunRequest& request_;
  const Action& action_;
  const Target& target_;
  double started_ = steady_seconds();
  double environment_seconds_ = 0;
  bool announced_ = false;
  RunRecord record_;
  TargetReport report_;
  std::optional<Checkpoint> checkpoint_;
  Attempt attempt_;
  std::string host_inputs_;
  std::vector<Scan> scans_;
};

}  // namespace

Operator Operator::find() {
  return {user_name(), host_name(), processor_model()};
}

TargetReport run_once(BuildContext& context, Cache& cache, const RunRequest& request) {
  return Run(context, cache, request).execute();
}

}  // namespace mlbuild
