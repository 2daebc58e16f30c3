#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>

#include "action/unknown_in_dry_run.h"
#include "base/clock.h"
#include "base/encoding.h"
#include "base/path.h"
#include "executors/remote/host_check.h"
#include "executors/remote/transfer.h"
#include "executors/ssh/ssh_channel.h"
#include "os/process/interrupt.h"
#include "os/process/wait_notice.h"

namespace mlbuild {
namespace {

using Verb = RemoteRequest::Verb;

/// Runs the executor's `stop` when this ends, or when this process does, however it dies.
class Stopper {
 public:
  explicit Stopper(const ClusterContext& site)
      : site_(site),
        program_({.words = {"bash", "-c", "read -r _; exec >&2 </dev/null; cd \"$0\"\n" + site.settings.stop,
                            site.top},
                  .interruptible = false,
                  .has_stream = true}) {}
  Stopper(const Stopper&) = delete;
  Stopper& operator=(const Stopper&) = delete;

  ~Stopper() {
    program_.stream().close();
    if (const Completion completion = program_.wait(); completion.status != 0) {
      site_.notice(fmt::format("the `stop` of {} failed, so its machines may still be running: {}",
                               site_.settings.name, completion.error_output()));
    }
  }

 private:
  const ClusterContext& site_;
  Program program_;
};

struct Host {
  Host(const ClusterContext& site, const SshHost& host) : settings(host), channel(site, host.name) {}

  int free_slots() const { return is_up ? settings.slots - busy : 0; }

  const SshHost& settings;
  SshChannel channel;
  bool is_up = false;
  std::atomic<int> busy = 0;
};

class SshJob : public ServedJob {
 public:
  /// Takes one of the host's slots. The file `note` tells later builds which host has the job.
  SshJob(const ClusterContext& site, Host& host, const std::string& name, std::string note)
      : ServedJob(host.channel, name, site.store), site_(site), host_(host), note_(std::move(note)) {
    replace_file(note_, host.settings.name);
    ++host_.busy;
  }
  SshJob(const SshJob&) = delete;
  SshJob& operator=(const SshJob&) = delete;
  ~SshJob() override { --host_.busy; }

  void send(const Submission& submission) override {
    Submission own = submission;
    own.job.cpu_share.steps = std::min(own.job.cpu_share.steps, static_cast<int>(host_.settings.slots));
    ServedJob::send(own);
  }

  void start(const Job& job) override {
    server_.ask({Verb::Start, name_, encode(site_.secrets_of(job.action))});
  }

  QueueState queue_state() override {
    return poll(false).is_alive ? QueueState{QueueState::State::Running, ""}
                                : QueueState{QueueState::State::Gone, "its process is gone"};
  }

  void cancel() override {
    constexpr double kPatienceSeconds = 8;
    ServedJob::cancel();
    for (const double asked = steady_seconds();
         poll(false).is_alive && steady_seconds() < asked + kPatienceSeconds;) {
      usleep(50'000);
    }
  }

  void forget() override {
    ServedJob::forget();
    remove_tree(note_);
  }

 private:
  const ClusterContext& site_;
  Host& host_;
  std::string note_;
};

Digest digest_of_choice(const ExecutorSettings& settings) {
  return Digest::of(
      encode(Strings{settings.start, settings.setup, settings.program, settings.hosts[0].name}));
}

/// While rented machines are off, a build goes by what they were like when they were last up.
class Ssh : public Cluster {
 public:
  explicit Ssh(ClusterContext site) : Cluster(std::move(site)) {
    for (const SshHost& host : site_.settings.hosts) {
      hosts_.emplace_back(site_, host);
    }
  }

  size_t slots() const override {
    size_t count = 0;
    for (const SshHost& host : site_.settings.hosts) {
      count += host.slots;
    }
    return count;
  }

  void check(const Target& target) const override {
    if (target.resources.nodes > 1) {
      throw declaration_error(target.location,
                              fmt::format("{} asks for {} nodes, and {} gives a step one host",
                                          target.label.text(), target.resources.nodes, site_.settings.name),
                              "several nodes can run on Slurm, on Kubernetes and on this machine");
    }
  }

  double take_startup_seconds() override { return startup_seconds_.exchange(0); }

  RemoteCapacity capacity() override {
    const std::lock_guard lock(mutex_);
    if (is_switched_off() && capacity_) {
      return *capacity_;
    }
    bring_up();
    return capacity_.value();
  }

  /// A result holds if it does on any host, as any of them might have run it.
  Strings host_differences(const std::string& host_inputs) override {
    const std::lock_guard lock(mutex_);
    if (is_switched_off() && known_.held(host_inputs)) {
      return {};
    }
    bring_up();
    Strings differences;
    for (Host& host : hosts_) {
      if (!host.is_up) {
        continue;
      }
      differences = decode<Strings>(host.channel.ask({Verb::CheckHost, "", host_inputs})).value();
      if (differences.empty()) {
        note_holding(host_inputs);
        break;
      }
    }
    return differences;
  }

  void note_holding(const std::string& host_inputs) override {
    if (is_rented()) {
      known_.note(host_inputs, true);
    }
  }

  std::shared_ptr<ClusterJob> open_job(const std::string& name) override {
    const std::string note = join_path(site_.folder, name);
    const std::string earlier = try_read_file(note).value_or("");
    for (;; interruptible_sleep(0.05)) {
      const std::lock_guard lock(mutex_);
      bring_up();
      auto host = std::ranges::find_if(
          hosts_, [&](const Host& one) { return one.is_up && one.settings.name == earlier; });
      host = host != hosts_.end() ? host : std::ranges::max_element(hosts_, {}, &Host::free_slots);
      if (host->free_slots() > 0) {
        return std::make_shared<SshJob>(site_, *host, name, note);
      }
    }
  }

 private:
  bool is_rented() const { return !site_.settings.start.empty(); }
  bool is_switched_off() const { return is_rented() && !brought_up_; }

  void bring_up() {
    if (site_.dry_run && is_switched_off()) {
      throw UnknownInDryRun("only the machines of " + site_.settings.name +
                            " can tell, and -n does not start them");
    }
    if (!std::exchange(brought_up_, true)) {
      const double began = steady_seconds();
      try {
        start_and_connect();
      } catch (const Error& error) {
        trouble_ = error;
      }
      startup_seconds_ = steady_seconds() - began;
    }
    if (trouble_) {
      throw Error(*trouble_);
    }
  }

  void start_and_connect() {
    constexpr double kBootSeconds = 300;
    const ExecutorSettings& settings = site_.settings;
    make_folders(site_.folder);
    if (!settings.stop.empty()) {
      stopper_.emplace(site_);
    }
    if (is_rented()) {
      known_.clear();
      announce_activity("starting the machines of " + settings.name);
      output_of({{"bash", "-c", "cd \"$0\"\n" + settings.start, site_.top}},
                "the `start` of " + settings.name);
    }
    const double deadline = steady_seconds() + (is_rented() ? kBootSeconds : 0);
    std::vector<Error> losses;
    capacity_.reset();
    for (Host& host : hosts_) {
      try {
        retry_while_disconnected([&] { take_capacity(host); }, deadline - steady_seconds());
        host.is_up = true;
      } catch (const ConnectionLost& loss) {
        losses.push_back(loss);
      }
    }
    if (losses.size() == hosts_.size()) {
      throw Error(losses[0]);
    }
    for (const Error& loss : losses) {
      site_.notice(loss.what());
    }
    replace_file(capacity_file_, seal(capacity_.value()));
  }

  /// A step may land on any host, so it can count only on the least.
  void take_capacity(Host& host) {
    const RemoteCapacity capacity =
        decode<RemoteCapacity>(host.channel.ask({Verb::Capacity, "", ""})).value();
    RemoteCapacity& least = capacity_ ? *capacity_ : capacity_.emplace(capacity);
    least.cpus = std::min(least.cpus, capacity.cpus);
    least.gpus = std::min(least.gpus, capacity.gpus);
  }

  std::optional<Stopper> stopper_;
  std::deque<Host> hosts_;
  std::mutex mutex_;
  bool brought_up_ = false;
  std::optional<Error> trouble_;
  std::atomic<double> startup_seconds_ = 0;
  KnownHostInputs known_{site_.folder, digest_of_choice(site_.settings)};
  std::string capacity_file_ = site_.folder + "/capacity-" + digest_of_choice(site_.settings).hex();
  std::optional<RemoteCapacity> capacity_ =
      unseal<RemoteCapacity>(try_read_file(capacity_file_).value_or(""));
};

}  // namespace

std::unique_ptr<Cluster> make_ssh_cluster(ClusterContext site) {
  return std::make_unique<Ssh>(std::move(site));
}

}  // namespace mlbuild
