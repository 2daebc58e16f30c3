#include "executors/remote/remote_job.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "base/path.h"
#include "cache/workspace_inputs.h"
#include "os/process/interrupt.h"
#include "os/process/program.h"
#include "store/run_folders.h"

namespace mlbuild {

using State = QueueState::State;

RemoteJob::RemoteJob(const Job& job, JobListener& listener, Cluster& cluster, Store& store,
                     const std::string& name, std::string executor)
    : job_(job),
      listener_(listener),
      cluster_(cluster),
      store_(store),
      executor_(std::move(executor)),
      remote_(cluster.open_job(name)) {}

bool RemoteJob::start(const Submission& submission) {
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

void RemoteJob::tell(const std::string& text) {
  if (!text.empty() && std::exchange(told_, text) != text) {
    listener_.notice(job_.action.label + ": " + text);
  }
}

bool RemoteJob::is_there() {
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

void RemoteJob::restart_or_fail(const QueueState& queue_state, const std::string& launcher_output) {
  if (queue_state.was_cut_short && remote_->restart(job_)) {
    tell(queue_state.reason + "; its checkpoint has moved on, so it is submitted again");
    return;
  }
  remote_->cancel();
  const std::string hint = !queue_state.was_cut_short ? last_lines(trim(launcher_output))
                           : job_.action.checkpoint
                               ? "it saved no new checkpoint, so it is not submitted again"
                               : "a step with a checkpoint would have been submitted again";
  throw failure(fmt::format("its job on {} ended without a result: {}", executor_, queue_state.reason), hint);
}

JobEnd RemoteJob::await_end() {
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

Outcome RemoteJob::follow() {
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

void RemoteJob::fetch_sources(Outcome& outcome) {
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

void RemoteJob::fetch_files(Outcome& outcome) {
  const double began = steady_seconds();
  retry_while_disconnected([&] {
    for (const MadeOutput& output : outcome.outputs) {
      remote_->fetch(output.content, outcome.times.is_worth_syncing());
    }
    remote_->fetch(leftovers_, false);
  });
  if (leftovers_.is_folder()) {
    const RemovalGuard draft(store_.scratch_path());
    if (!store_.get_copy(leftovers_, draft.path())) {
      throw failure("what else it wrote was damaged in the store", "run `mlbuild fsck`, and check the disk");
    }
    rename_file(draft.path(), join_path(make_run_folder(store_.layout(), job_.run), kLeftovers));
  }
  outcome.times.transfer += steady_seconds() - began;
}

std::function<void()> RemoteJob::releaser() const {
  return [remote = remote_] { retry_while_disconnected([&] { remote->forget(); }); };
}

}  // namespace mlbuild
