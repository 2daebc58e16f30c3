#include "executors/remote.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/encoding.h"
#include "base/path.h"
#include "base/units.h"
#include "executors/transfer.h"
#include "os/interrupt.h"
#include "os/machine.h"
#include "worker/staging.h"
#include "worker/step_log.h"

namespace mlbuild {
namespace {

using Verb = RemoteRequest::Verb;
using State = Presence::State;

/// How long a connection may stay down before the build gives up on a job.
constexpr double kReconnectSeconds = 120;
/// A node's last write may take a moment to show on a network filesystem.
constexpr double kLastWriteSeconds = 3;

/// Begins `work` again whenever the connection drops, so it must be safe to repeat.
void persist(const std::function<void()>& work) {
  for (double deadline = 0;; interruptible_sleep(1)) {
    try {
      work();
      return;
    } catch (const LinkLost&) {
      throw_if_interrupted();
      deadline = deadline > 0 ? deadline : steady_seconds() + kReconnectSeconds;
      if (steady_seconds() > deadline) {
        throw;
      }
    }
  }
}

}  // namespace

/// One job, from this side.
class RemoteExecutor::Follower {
 public:
  Follower(RemoteExecutor& executor, const Job& job, const Bundle& bundle)
      : executor_(executor),
        cluster_(*executor.cluster_),
        job_(job),
        bundle_(bundle),
        name_(executor.job_name(job.action.key)),
        label_(job.action.target->label.text()),
        link_(cluster_.assign_host(name_)) {}

  Attempt run(const std::function<void()>& on_running) {
    persist([&] {
      picked_up_ = is_there();
      if (picked_up_) {
        job_.on_notice(fmt::format("{} has a job from an earlier build, which is picked up", label_));
      } else {
        submit();
      }
    });
    job_.on_staged("");
    try {
      collect(follow(on_running));
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Interrupted) {
        cluster_.cancel(*link_, name_);
      }
      attempt_.error = error;
    }
    log_.finish();
    attempt_.times.startup += cluster_.take_startup_seconds();
    return std::move(attempt_);
  }

  /// Why the job that it picked up is of no use, if so. That job is then gone.
  const std::string& rejection() const { return rejection_; }

 private:
  void submit() {
    const double began = steady_seconds();
    send_materials(job_.action, executor_.store_, *link_, name_);
    link_->ask({Verb::Submit, name_, encode(bundle_)});
    attempt_.times.transfer = steady_seconds() - began;
    cluster_.start(*link_, name_, job_.action);
  }

  JobState poll(uint64_t log_offset) {
    return decode<JobState>(link_->ask({Verb::Poll, name_, encode(log_offset)})).value();
  }

  void tell(const std::string& text) {
    if (!text.empty() && std::exchange(told_, text) != text) {
      job_.on_notice(label_ + ": " + text);
    }
  }

  bool is_there() {
    Presence presence = cluster_.presence(*link_, name_);
    for (const double asked = steady_seconds(); presence.state == State::Unknown;
         presence = cluster_.presence(*link_, name_)) {
      if (steady_seconds() > asked + kReconnectSeconds) {
        throw failure(presence.reason);
      }
      tell(presence.reason);
      interruptible_sleep(1);
    }
    const JobState state = poll(uint64_t{1} << 62);
    if (!state.outcomes.empty()) {
      return !bundle_.afresh && job_.action.target->cache && state.outcomes[0].record.status == "done";
    }
    // A job that has been collected may linger in the queue for a moment.
    const bool is_under_way = (presence.state != State::Gone || state.is_alive) && state.is_submitted;
    if (is_under_way && bundle_.afresh && !state.is_afresh) {
      cluster_.cancel(*link_, name_);
      return false;
    }
    return is_under_way;
  }

  void log(const std::string& text) {
    log_.write(text);
    if (!text.empty()) {
      log_size_ += text.size();
      job_.on_output(text);
    }
  }

  JobOutcome follow(const std::function<void()>& on_running) {
    const double began = steady_seconds();
    double last_heard = began;
    double last_alive = began;
    bool running = false;
    for (double last_look = began;;
         interruptible_sleep(std::clamp((steady_seconds() - began) / 20, 0.02, 0.5))) {
      try {
        const Presence presence = cluster_.presence(*link_, name_);
        JobState state = poll(log_size_);
        const double now = last_heard = steady_seconds();
        const bool is_queued = presence.state == State::Queued && !state.is_alive && state.outcomes.empty();
        attempt_.times.queued += is_queued ? now - last_look : 0;
        last_look = now;
        if (!is_queued && !std::exchange(running, true)) {
          on_running();
        }
        log(state.log);
        job_.on_progress(state.progress);
        if (!state.outcomes.empty()) {
          attempt_.times.startup = now - began - attempt_.times.queued;
          return std::move(state.outcomes[0]);
        }
        if (presence.state != State::Gone || state.is_alive || !state.log.empty()) {
          last_alive = now;
          tell(presence.state == State::Gone ? "" : presence.reason);
        } else if (now > last_alive + (cluster_.shares_files() ? kLastWriteSeconds : 0)) {
          throw failure(fmt::format("its job on {} ended without a result: {}", executor_.settings_.name,
                                    presence.reason),
                        printable(trim(state.last_words)));
        }
      } catch (const LinkLost& loss) {
        throw_if_interrupted();
        if (steady_seconds() > last_heard + kReconnectSeconds) {
          throw failure(loss.what(), "its job goes on, and the next build picks it up");
        }
        tell("the connection is down; trying again");
        interruptible_sleep(1);
      }
    }
  }

  void fetch_outputs(const Result& result) {
    Store& store = executor_.store_;
    attempt_.folder = std::make_unique<RemovalGuard>(store.scratch());
    for (const Output& output : job_.action.target->outputs) {
      const MadeOutput* made = find_named(result.outputs, output.name);
      const std::string path = fmt::format("{}/{}/{}", attempt_.folder->path(), kOutputTree, output.path);
      make_folders(std::string(parent_path(path)));
      if (made != nullptr) {
        fetch_content(made->content, store, *link_);
      }
      if (made == nullptr || !store.get_copy(made->content, path, "", true)) {
        throw failure(fmt::format("its output {} did not come back whole", output.name));
      }
    }
  }

  void fetch_leftovers(const Content& leftovers) {
    Store& store = executor_.store_;
    attempt_.folder = std::make_unique<RemovalGuard>(store.scratch());
    fetch_content(leftovers, store, *link_);
    store.get_copy(leftovers, join_path(attempt_.folder->path(), kOutputTree), "", true);
  }

  void collect(JobOutcome outcome) {
    const RunRecord& record = outcome.record;
    StepTimes& times = attempt_.times;
    times.run = record.result.seconds;
    times.environment = outcome.environment_seconds;
    times.startup = std::max(0.0, times.startup - times.run - times.environment);
    std::ranges::for_each(outcome.notices, job_.on_notice);
    attempt_.hints = std::move(outcome.hints);
    attempt_.warnings = std::move(outcome.warnings);
    attempt_.history = std::move(outcome.history);
    attempt_.metrics = record.result.metrics;
    attempt_.logged_params = record.result.logged_params;
    attempt_.observed = record.result.observed;
    attempt_.changed_host_file = outcome.changed_host_file;
    attempt_.facts = record.facts;
    attempt_.far_record = record;
    if (record.status == "done") {
      take_result(record.result, std::move(outcome.host_inputs));
    } else {
      attempt_.error = failure(record.error);
      if (outcome.leftovers.is_folder()) {
        persist([&] { fetch_leftovers(outcome.leftovers); });
      }
    }
    persist([&] { link_->ask({Verb::Forget, name_, ""}); });
    cluster_.forget(name_);
  }

  void take_result(const Result& result, ObservedInputs host_inputs) {
    if (picked_up_) {
      // It began before this build, perhaps with another `setup` or other packages.
      rejection_ = join(executor_.judge(executor_.store_.put_bytes(encode(host_inputs))).differences, "; ");
      if (!rejection_.empty()) {
        return;
      }
    }
    const double began = steady_seconds();
    try {
      persist([&] { fetch_outputs(result); });
    } catch (const LinkLost&) {
      throw;
    } catch (const Error& error) {
      throw_if_interrupted();
      if (!picked_up_) {
        throw;
      }
      rejection_ = error.what();
      return;
    }
    attempt_.times.transfer += steady_seconds() - began;
    executor_.note_watching(result.observed);
    note_holding(encode(host_inputs));
    attempt_.host_inputs = std::make_shared<const ObservedInputs>(std::move(host_inputs));
  }

  void note_holding(const std::string& host_inputs) {
    cluster_.note_holding(host_inputs);
    const std::lock_guard lock(executor_.mutex_);
    executor_.differences_[Digest::of(host_inputs)].clear();
  }

  RemoteExecutor& executor_;
  Cluster& cluster_;
  const Job& job_;
  const Bundle& bundle_;
  std::string name_;
  std::string label_;
  std::shared_ptr<Link> link_;
  std::string told_;
  std::string rejection_;
  bool picked_up_ = false;
  StepLog log_{job_.log_path};
  uint64_t log_size_ = 0;
  Attempt attempt_;
};

RemoteExecutor::RemoteExecutor(const ClusterSite& site, Store& store)
    : settings_(site.settings),
      folder_(site.folder),
      store_(store),
      cluster_(settings_.kind == ExecutorSettings::Kind::Slurm ? make_slurm_cluster(site)
                                                               : make_ssh_cluster(site)),
      facts_([this] { return cluster_->facts(); }) {}

Host::Verdict RemoteExecutor::judge(const Digest& set) {
  const std::lock_guard lock(mutex_);
  if (set && !differences_.contains(set)) {
    const std::optional<std::string> inputs = store_.get_bytes(set);
    if (!inputs) {
      return {false, {}};
    }
    Strings differences;
    if (*inputs != encode(ObservedInputs())) {
      persist([&] { differences = cluster_->judge(*inputs); });
    }
    for (std::string& difference : differences) {
      difference += " on " + settings_.name;
    }
    differences_[set] = std::move(differences);
  }
  return {true, differences_[set]};
}

Attempt RemoteExecutor::run(const Job& job, const Bundle& bundle, const std::function<void()>& on_running) {
  while (true) {
    Follower follower(*this, job, bundle);
    Attempt attempt = follower.run(on_running);
    if (follower.rejection().empty() || attempt.error) {
      return attempt;
    }
    job.on_notice(fmt::format("{} runs anew, as that job is of no use: {}", job.action.target->label.text(),
                              follower.rejection()));
    remove_tree(job.log_path);
  }
}

/// Checkouts may share a remote folder, and must not collect or cancel each other's jobs.
std::string RemoteExecutor::job_name(const ActionKey& key) const {
  return key.digest.hex() + "-" + Digest::of(user_name() + folder_).hex().substr(0, 8);
}

bool RemoteExecutor::is_unwatched() const {
  return status_of(unwatched_file()).exists();
}

void RemoteExecutor::note_watching(bool observed) const {
  if (observed) {
    remove_tree(unwatched_file());
  } else {
    make_folders(folder_);
    write_file(unwatched_file(), "");
  }
}

void RemoteExecutor::cancel(const ActionKey& key) {
  const std::string job = job_name(key);
  cluster_->cancel(*cluster_->assign_host(job), job);
  cluster_->forget(job);
}

}  // namespace mlbuild
