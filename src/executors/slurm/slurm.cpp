#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "action/unknown_in_dry_run.h"
#include "base/encoding.h"
#include "executors/remote/remote_server.h"
#include "executors/slurm/slurm_host_check.h"
#include "os/machine.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

Digest digest_of_choice(const ExecutorSettings& settings) {
  return Digest::of(encode(Strings{settings.setup, settings.partition, settings.gpu_type}) +
                    encode(settings.sbatch_flags));
}

class Slurm : public Cluster {
 public:
  explicit Slurm(ClusterContext site)
      : site_(std::move(site)),
        folder_(site_.settings.folder.empty() ? site_.folder
                                              : folder_named(site_.settings.folder, site_.top)),
        side_([this] { return std::make_shared<RemoteServer>(folder_, site_.top); }),
        partition_([this] { return SlurmPartition::read(site_.settings); }),
        queue_(site_, folder_),
        known_(site_.folder, digest_of_choice(site_.settings)),
        check_([this] { return SlurmHostCheck(site_, folder_, queue_, partition_, known_); }) {}

  size_t slots() const override { return site_.settings.max_jobs; }
  bool shares_files() const override { return true; }
  std::shared_ptr<RpcChannel> assign_host(const std::string& /*name*/) override { return side_.get(); }

  RemoteCapacity capacity() override {
    return {partition_->least_cpus, partition_->most_cpus, partition_->most_gpus};
  }
  std::optional<Trainer> trainer() override { return local_capacity().trainer; }

  Strings host_differences(const std::string& host_inputs) override {
    // A job has this process's variables, so on a workstation it would find what this finds.
    if (site_.settings.setup.empty() && partition_->is_only_this_machine) {
      return decode<Strings>(side_.get()->ask({RemoteRequest::Verb::CheckHost, "", host_inputs})).value();
    }
    if (site_.dry_run && known_.held(host_inputs)) {
      return {};
    }
    if (site_.dry_run) {
      throw UnknownInDryRun("only a node of " + site_.settings.name + " can tell, and -n submits no job");
    }
    const std::lock_guard lock(check_mutex_);
    const std::optional<Strings> differences = check_->host_differences(host_inputs);
    known_.note(host_inputs, differences && differences->empty());
    return differences.value_or(
        Strings{"its result came up too late for this build's check of what is installed"});
  }

  void note_holding(const std::string& host_inputs) override { known_.note(host_inputs, true); }

  void start(RpcChannel& /*channel*/, const std::string& name, const Job& job) override {
    const Action& action = job.action;
    // Slurm would keep such a job pending for ever.
    if (action.nodes > 1 && action.nodes > partition_->nodes) {
      throw failure(fmt::format("it asks for {} nodes, and {} has {}", action.nodes, site_.settings.name,
                                partition_->nodes));
    }
    SlurmRequest request{action.nodes, action.cpus, action.gpus, action.memory, 0, action.secrets};
    if (action.timeout > 0) {
      // The step is stopped on time by mlbuild, which needs a while of its own around it.
      request.minutes = static_cast<int64_t>(std::ceil(action.timeout / 60)) + 2;
      request.minutes =
          partition_->minutes > 0 ? std::min(request.minutes, partition_->minutes) : request.minutes;
    }
    Strings flags = request.flags(site_.settings);
    flags.push_back("--comment=" + action.label);
    write_file(JobFolder(folder_, name).file("began-from"), checkpoint_digest(job));
    queue_.submit(name, flags, "run");
  }

  bool restart(RpcChannel& channel, const std::string& name, const Job& job) override {
    const std::string now = checkpoint_digest(job);
    if (now.empty() || now == try_read_file(JobFolder(folder_, name).file("began-from"))) {
      return false;
    }
    start(channel, name, job);
    return true;
  }

  QueueState queue_state(RpcChannel& /*channel*/, const std::string& name) override {
    return queue_.queue_state(name);
  }

  void fetch(RpcChannel& channel, const Content& content, Store& store, bool sync) override {
    for (const double asked = steady_seconds();; interruptible_sleep(1)) {
      try {
        Cluster::fetch(channel, content, store, sync);
        return;
      } catch (const Error& error) {
        if (error.system_code != ENOENT) {
          throw;
        }
        if (steady_seconds() > asked + kNetworkFilesystemDelay) {
          throw failure(error.what());
        }
      }
    }
  }

  void cancel(RpcChannel& channel, const std::string& name) override {
    channel.ask({RemoteRequest::Verb::Cancel, name, ""});
    queue_.cancel(name);
  }

 private:
  /// Empty if the job has left nothing to resume from.
  std::string checkpoint_digest(const Job& job) const {
    if (!job.action.checkpoint) {
      return {};
    }
    const std::string folder = StoreLayout(folder_ + "/store").checkpoint(job.key) + "/kept/checkpoint";
    return list_folder(folder).empty() ? "" : scan_output(folder, site_.store.digests()).content.digest.hex();
  }

  ClusterContext site_;
  std::string folder_;
  Lazy<std::shared_ptr<RemoteServer>> side_;
  Lazy<SlurmPartition> partition_;
  SlurmQueue queue_;
  KnownHostInputs known_;
  std::mutex check_mutex_;
  Lazy<SlurmHostCheck> check_;
};

}  // namespace

std::unique_ptr<Cluster> make_slurm_cluster(ClusterContext site) {
  return std::make_unique<Slurm>(std::move(site));
}

}  // namespace mlbuild
