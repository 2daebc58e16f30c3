#include "executors/remote/remote_executor.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/path.h"
#include "cache/lazy_files.h"
#include "cache/workspace_inputs.h"
#include "executors/remote/missed_files.h"
#include "os/process/interrupt.h"
#include "os/process/program.h"
#include "store/run_folders.h"
#include "worker/step_log.h"

namespace mlbuild {
namespace {

using State = QueueState::State;

/// One job of a remote executor, as the build sees it.
class RemoteJob {
 public:
  /// Waits for a host with a free slot. `name` is the same in every build of this checkout.
  RemoteJob(const Job& job, JobListener& listener, Cluster& cluster, const std::string& name)
      : job_(job), listener_(listener), cluster_(cluster), remote_(cluster.open_job(name)) {}

  /// Submits it, or picks up the job that an earlier build left. Says whether it did the latter.
  bool start(const Submission& submission) {
    bool picked_up = false;
    retry_while_disconnected([&] {
      picked_up = is_there();
      if (picked_up) {
        listener_.notice(
            job_.action.label + " has a job from an earlier build, which is picked up" +
            (job_.action.readable
                 ? "; if you have since changed what it runs or reads, press Ctrl-C and build again"
                 : ""));
        return;
      }
      const double began = steady_seconds();
      remote_->send(submission);
      times_.transfer = steady_seconds() - began;
      remote_->start(job_);
    });
    listener_.queued();
    return picked_up;
  }

  /// Streams its log and progress until it ends. An interrupt cancels it.
  Outcome follow() {
    JobEnd end;
    try {
      end = await_end();
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Interrupted) {
        remote_->cancel();
      }
      log_.finish();
      throw;
    }
    log_.finish();
    for (const std::string& notice : end.notices) {
      listener_.notice(notice);
    }
    leftovers_ = end.leftovers;
    end.outcome.checkpoint = {};  // It stays on the remote side.
    StepTimes& times = end.outcome.times;
    times.queued = times_.queued;
    times.transfer = times_.transfer;
    times.run += times_.run;
    times.startup =
        std::max(0.0, times_.startup - times.run - times.environment) + cluster_.take_startup_seconds();
    return std::move(end.outcome);
  }

  /// A job that was picked up began before this build, perhaps with other code, another `setup` or other
  /// packages.
  void require_valid(Outcome& outcome, bool picked_up, const Validator& validator, HostProbe& host) {
    if (outcome.workspace_inputs) {
      if (!outcome.shown) {
        throw failure("it does not say which files it was shown");
      }
      fetch_sources(outcome);
      // The worker has found that the earlier texts behind its checkpoint make no difference. Those texts, or
      // a Python to compare them with, may not be here.
      const auto as_shown =
          std::make_shared<const ObservedInputs>(as_they_are_now(*outcome.workspace_inputs, *outcome.shown));
      if (!job_.exact &&
          !validator.validate({.workspace = InputSet::of(outcome.workspace_inputs)}, {&job_}).holds()) {
        outcome.workspace_inputs = as_shown;
      }
      if (changed_inputs(*as_shown, *tree_shown(job_, *as_shown)).empty()) {
        outcome.shown.reset();
      }
    }
    const Evidence evidence{
        .workspace = InputSet::of(outcome.workspace_inputs),
        .host = InputSet::of(picked_up && outcome.succeeded() ? outcome.host_inputs : nullptr),
        .file_order = picked_up && outcome.file_order ? Digest::of(encode(*outcome.file_order)) : Digest()};
    if (const Validity validity = validator.validate(evidence, {&job_, &host}); !validity.holds()) {
      throw failure(join(transformed(validity.changes, &Change::text), "; "));
    }
  }

  /// Brings the files that it wrote into the store.
  void fetch_files(Outcome& outcome) {
    const double began = steady_seconds();
    retry_while_disconnected([&] {
      for (const MadeOutput& output : outcome.outputs) {
        remote_->fetch(output.content, outcome.times.is_worth_syncing());
        if (output.times.blob.is_file()) {
          remote_->fetch(output.times.blob, outcome.times.is_worth_syncing());
        }
      }
      remote_->fetch(leftovers_, false);
    });
    if (leftovers_.is_folder()) {
      const RemovalGuard draft(store_.scratch_path());
      if (!store_.get_copy(leftovers_, draft.path())) {
        throw failure("what else it wrote was damaged in the store",
                      "run `mlbuild fsck`, and check the disk");
      }
      rename_file(draft.path(), join_path(make_run_folder(store_.layout(), job_.run), kLeftovers));
    }
    outcome.times.transfer += steady_seconds() - began;
  }

  /// Returns what makes the remote side forget it.
  std::function<void()> releaser() const {
    return [remote = remote_] { retry_while_disconnected([&] { remote->forget(); }); };
  }

 private:
  void tell(const std::string& text) {
    if (!text.empty() && std::exchange(told_, text) != text) {
      listener_.notice(job_.action.label + ": " + text);
    }
  }

  bool is_there() {
    QueueState queue_state = remote_->queue_state();
    for (const double asked = steady_seconds(); queue_state.state == State::Unknown;
         queue_state = remote_->queue_state()) {
      if (steady_seconds() > asked + kReconnectSeconds) {
        throw failure(queue_state.reason);
      }
      tell(queue_state.reason);
      interruptible_sleep(1);
    }
    const JobState state = remote_->poll(false);
    if (state.end) {
      return job_.purpose == Job::Purpose::Build && job_.action.cache && state.end->outcome.succeeded();
    }
    // A job that has been collected may linger in the queue for a moment.
    const bool is_going_on = (queue_state.state != State::Gone || state.is_alive) && state.is_submitted;
    if (is_going_on && job_.purpose != Job::Purpose::Build && !state.is_afresh) {
      remote_->cancel();
      return false;
    }
    return is_going_on;
  }

  void restart_or_fail(const QueueState& queue_state, const std::string& launcher_output) {
    if (queue_state.was_cut_short && remote_->restart(job_)) {
      tell(queue_state.reason + "; its checkpoint has moved on, so it is submitted again");
      return;
    }
    remote_->cancel();
    const std::string hint = !queue_state.was_cut_short ? last_lines(trim(launcher_output))
                             : job_.action.checkpoint
                                 ? "it saved no new checkpoint, so it is not submitted again"
                                 : "a step with a checkpoint would have been submitted again";
    throw failure(fmt::format("its job on {} ended without a result: {}", cluster_.site().settings.name,
                              queue_state.reason),
                  hint);
  }

  JobEnd await_end() {
    const double began = steady_seconds();
    double last_heard = began;
    double last_alive = began;
    bool running = false;
    double running_since = 0;
    for (double last_look = began;;
         interruptible_sleep(std::clamp((steady_seconds() - began) / 20, 0.02, 0.5))) {
      try {
        const QueueState queue_state = remote_->queue_state();
        if (queue_state.needs_start) {
          remote_->start(job_);
        }
        JobState state = remote_->poll(true);
        const double now = last_heard = steady_seconds();
        const bool is_queued = queue_state.state == State::Queued && !state.is_alive && !state.end;
        times_.queued += is_queued ? now - last_look : 0;
        last_look = now;
        // An attempt that was cut short is followed by a wait in the queue.
        times_.run += is_queued && running_since > 0 ? now - running_since : 0;
        running_since = is_queued ? 0 : running_since > 0 ? running_since : now;
        if (!is_queued && !std::exchange(running, true)) {
          listener_.started({}, "");
        }
        if (!state.log.empty()) {
          log_.write(state.log);
          listener_.printed(state.log);
        }
        listener_.progressed(state.progress);
        if (state.end) {
          times_.startup = now - began - times_.queued;
          return std::move(*state.end);
        }
        if (queue_state.state != State::Gone || state.is_alive || !state.log.empty()) {
          last_alive = now;
          tell(queue_state.state == State::Gone ? "" : queue_state.reason);
        } else if (now > last_alive + queue_state.outcome_delay) {
          restart_or_fail(queue_state, state.launcher_output);
          last_alive = steady_seconds();
        }
      } catch (const ConnectionLost& loss) {
        throw_if_interrupted();
        if (steady_seconds() > last_heard + kReconnectSeconds) {
          throw failure(loss.what(), "its job goes on, and the next build picks it up");
        }
        tell("the connection is down; trying again");
        interruptible_sleep(1);
      }
    }
  }

  /// Keeps what it read under `may_read`. What has been edited since comes from the remote side.
  void fetch_sources(Outcome& outcome) {
    const double began = steady_seconds();
    retry_while_disconnected([&] {
      for (const UsedInput& edited :
           keep_files_read(*outcome.workspace_inputs, *outcome.shown, job_.readable_folder, store_)) {
        remote_->fetch(edited.content, false);
        store_.put_copy(store_.layout().blob(edited.content.digest), edited.content.digest,
                        Store::Shelf::Sources);
      }
    });
    outcome.times.transfer += steady_seconds() - began;
  }

  const Job& job_;
  JobListener& listener_;
  Cluster& cluster_;
  Store& store_ = cluster_.site().store;
  std::shared_ptr<ClusterJob> remote_;
  std::string told_;
  StepLog log_{job_.log_path};
  StepTimes times_;
  Content leftovers_;
};

}  // namespace

const Trainer& RemoteExecutor::trainer() {
  const std::optional<Trainer>& trainer = trainer_.get();
  if (!trainer) {
    throw failure(
        fmt::format("it needs the trainer, and the mlbuild of the executor {} has none", site_.settings.name),
        "that takes mlbuild[torch] here, and a python3 with the same release of PyTorch there; or name "
        "another `mlbuild`");
  }
  return *trainer;
}

Strings RemoteExecutor::host_differences(const Digest& set, const ObservedInputs& inputs) {
  const std::lock_guard lock(mutex_);
  if (!inputs.empty() && !differences_.contains(set)) {
    Strings differences = transformed(
        missed_outside(inputs, worker_.host().view()),
        [](const std::string& path) { return fmt::format("host file {} appeared", printable(path)); });
    if (differences.empty()) {
      retry_while_disconnected(
          [&] { differences = cluster_->host_differences(encode(clusters_part(inputs))); });
      for (std::string& difference : differences) {
        difference += " on " + site_.settings.name;
      }
    }
    differences_[set] = std::move(differences);
  }
  return differences_[set];
}

Outcome RemoteExecutor::run(const Job& job, JobListener& listener) {
  const double began = steady_seconds();
  try {
    Submission submission{job, site_.settings.max_size};
    if (job.action.environment && cluster_->shares_files()) {
      submission.job.environment = worker_.environments().provide(job.environment_to_install());
    }
    const double environment_seconds = steady_seconds() - began;
    Outcome outcome = follow_to_its_end(job, submission, listener);
    outcome.times.environment += environment_seconds;
    return outcome;
  } catch (const SourceChanged&) {
    throw;
  } catch (const Error& error) {
    Outcome outcome{.times = {.run = steady_seconds() - began}};
    outcome.fail(error);
    return outcome;
  }
}

Outcome RemoteExecutor::follow_to_its_end(const Job& job, const Submission& submission,
                                          JobListener& listener) {
  const auto name = std::make_shared<const JobNames::Claim>(names_.claim(job));
  while (true) {
    RemoteJob remote(job, listener, *cluster_, name->text);
    const bool picked_up = remote.start(submission);
    Outcome outcome = remote.follow();
    outcome.release = [this, name, release = remote.releaser(), succeeded = outcome.succeeded()] {
      release();
      // After a failure, the next build needs the same name to find a pod's checkpoint.
      if (succeeded) {
        names_.forget(*name);
      }
    };
    try {
      if (outcome.needs.empty()) {
        remote.require_valid(outcome, picked_up, worker_.validator(), *this);
      }
      remote.fetch_files(outcome);
      const std::optional<Error> missed = check_missed(job, worker_.host().view(), outcome);
      if (missed && outcome.succeeded()) {
        outcome.fail(*missed);
      } else if (missed && outcome.status == RunStatus::Failed) {
        outcome.hints.push_back(fmt::format("{}; {}", missed->what(), missed->hint()));
      }
      note_success(outcome);
      return outcome;
    } catch (const ConnectionLost&) {
      throw;
    } catch (const Error& error) {
      throw_if_interrupted();
      // Trouble on this side, such as a full disk, leaves the job for the next build to collect.
      if (!picked_up || error.system_code != 0) {
        throw;
      }
      listener.notice(
          fmt::format("{} runs anew, as that job is of no use: {}", job.action.label, error.what()));
      remote.releaser()();
      remove_tree(job.log_path);
    }
  }
}

void RemoteExecutor::note_success(const Outcome& outcome) {
  if (!outcome.succeeded()) {
    return;
  }
  if (outcome.observed) {
    remove_tree(unwatched_file());
  } else {
    make_folders(site_.folder);
    write_file(unwatched_file(), "");
  }
  cluster_->note_holding(encode(clusters_part(*outcome.host_inputs)));
  const std::lock_guard lock(mutex_);
  differences_[Digest::of(encode(*outcome.host_inputs))].clear();
}

bool RemoteExecutor::cancel(const std::string& run) {
  const std::optional<JobNames::Claim> name = names_.claim_lost(run);
  if (name) {
    cluster_->open_job(name->text)->cancel();
  }
  return name.has_value();
}

}  // namespace mlbuild
