#include "engine/run.h"

#include <fmt/format.h>

#include "base/path.h"
#include "base/units.h"
#include "engine/describer.h"
#include "engine/outputs.h"
#include "exec/fetch.h"
#include "os/interrupt.h"
#include "os/machine.h"

namespace mlbuild {
namespace {

/// A quicker step is cheaper to run again after a power cut than to wait for the disk.
constexpr double kSecondsWorthSyncing = 2;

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
      scans_ = scan_outputs(target_, join_path(attempt_.folder->path(), kOutputTree), context_.digests);
      if (request_.compare != nullptr) {
        compare();
      } else {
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
    record_.result.run = random_name(32);
    record_.result.key = action_.key;
    record_.label = target_.label.text();
    record_.manifest = action_.manifest.text();
    record_.inputs = used_inputs(action_);
    record_.started_ms = unix_milliseconds();
    record_.git = context_.history.git_state(action_);
    record_.user = request_.who.user;
    record_.host = request_.who.host;
    record_.facts = {{"cpus", std::to_string(action_.cpus)},
                     {"gpus", std::to_string(action_.gpus)},
                     {"processor", request_.who.processor}};
    if (!target_.rule.empty()) {
      record_.facts.push_back({"rule", target_.rule});
    }
    if (!target_.caches.empty()) {
      record_.facts.push_back({"caches", join(target_.caches, ", ")});
    }
  }

  void open_checkpoint() {
    if (!target_.checkpoint || target_.kind != Target::Kind::Command) {
      return;
    }
    using Start = Checkpoint::Start;
    const Start start = request_.compare != nullptr ? Start::Temporary
                        : request_.afresh           ? Start::Empty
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

  void attempt() {
    BuildDisplay& display = context_.display;
    Job job{action_, request_.gpus, log_path(),
            checkpoint_ ? std::optional(checkpoint_->files()) : std::nullopt};
    job.on_output = [&](std::string_view bytes) { display.step_output(target_, bytes); };
    job.on_progress = [&](const Progress& progress) { display.step_progress(target_, progress); };
    job.on_notice = [&](const std::string& text) { display.notice(text); };
    job.on_staged = [&](const std::string& folder) {
      announce();
      display.step_staged(target_, folder);
    };
    if (target_.kind == Target::Kind::Fetch) {
      announce();
      attempt_ = run_fetch(job, context_.store);
    } else {
      attempt_ = context_.executor.run(job);
    }
    record_.result.seconds = steady_seconds() - started_;
    if (checkpoint_) {
      checkpoint_->settle(attempt_);
    }
    record_.facts.insert(record_.facts.end(), attempt_.facts.begin(), attempt_.facts.end());
    record_.result.metrics = attempt_.metrics;
    record_.result.observed = attempt_.observed;
    if (attempt_.host_inputs) {
      host_inputs_ = encode(*attempt_.host_inputs);
      record_.result.host_inputs = Digest::of(host_inputs_);
    }
  }

  void compare() {
    record_.facts.push_back({"check_of", request_.compare->run});
    report_.result = *request_.compare;
    report_.usable = true;
    const Strings differences = output_differences(scans_, *request_.compare, context_.store);
    if (!differences.empty()) {
      throw failure("--check: " + join(differences, "; "),
                    "look for clocks, unseeded randomness and the order of threads");
    }
  }

  void commit() {
    Store& store = context_.store;
    Result& result = record_.result;
    const bool sync = result.seconds >= kSecondsWorthSyncing;
    const bool reusable = target_.cache && attempt_.changed_host_file.empty();
    const FileLock contents = store.layout().lock_contents(FileLock::Mode::Shared);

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
    if (checkpoint_) {
      record_.checkpoint = checkpoint_->finish(reusable, sync);
    }
    record_.status = "done";
    if (reusable) {
      store.put_result(record_, sync);
    } else if (target_.cache) {
      context_.display.notice(fmt::format("{} changed while {} ran, so its result will not be reused",
                                          printable(attempt_.changed_host_file), record_.label));
    }

    if (!context_.outputs.place(target_.label, result.outputs)) {
      throw failure("its outputs were damaged in the store as they were written",
                    "run `mlbuild fsck`, and check the disk");
    }
    context_.memory.put(target_.label, reusable ? result : Result{.seconds = result.seconds});
    // Scraped metrics go to the lineage, but not into the result, whose patterns may yet change.
    add_scraped_metrics(target_, result, store);
    report_.result = result;
    report_.usable = true;
  }

  void fail(const Error& error) {
    const bool interrupted = error.kind() == Error::Kind::Interrupted;
    record_.status = interrupted ? "cancelled" : "failed";
    record_.error = error.what();
    record_.result.outputs.clear();
    record_.result.seconds = steady_seconds() - started_;
    report_.status = Status::Failed;
    report_.error = error.what();
    report_.log_path = log_path();
    report_.hints = attempt_.hints;
    if (!error.hint().empty()) {
      report_.hints.push_back(error.hint());
    }
    if (context_.options.keep_failed && attempt_.folder && !interrupted) {
      keep_folder();
    }
  }

  void keep_folder() {
    const std::string kept = fmt::format("{}/{}", context_.store.layout().area("failed"), record_.result.run);
    try {
      make_folders(std::string(parent_path(kept)));
      rename_file(attempt_.folder->path(), kept);
      report_.hints.push_back("its folder is kept at " + printable(kept));
    } catch (const Error& error) {
      report_.hints.emplace_back(error.what());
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
