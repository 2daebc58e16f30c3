#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/encoding.h"
#include "executors/remote/remote_server.h"
#include "executors/slurm/slurm_check_job.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

Digest digest_of_choice(const ExecutorSettings& settings) {
  return Digest::of(encode(Strings{settings.setup, settings.partition, settings.gpu_type}) +
                    encode(settings.sbatch_flags));
}

class SlurmJob : public ServedJob {
 public:
  SlurmJob(RpcChannel& server, const std::string& name, const ClusterContext& site, SlurmQueue& queue)
      : ServedJob(server, name, site.store), site_(site), queue_(queue) {}

  void start(const Job& job) override {
    const Action& action = job.action;
    // Slurm would keep such a job pending for ever.
    if (action.nodes > 1 && action.nodes > queue_.partition().nodes) {
      throw failure(fmt::format("it asks for {} nodes, and {} has {}", action.nodes, site_.settings.name,
                                queue_.partition().nodes));
    }
    SlurmRequest request{action.nodes, action.cpus, action.gpus, action.memory, 0, action.secrets};
    if (action.timeout > 0) {
      // The step is stopped on time by mlbuild, which needs a while of its own around it.
      request.minutes =
          queue_.partition().allowed_minutes(static_cast<int64_t>(std::ceil(action.timeout / 60)) + 2);
    }
    Strings flags = request.flags(site_.settings);
    flags.push_back("--comment=" + action.label);
    write_file(JobFolder(queue_.folder(), name_).file("began-from"), checkpoint_digest(job));
    queue_.submit(name_, flags, "run");
  }

  bool restart(const Job& job) override {
    const std::string now = checkpoint_digest(job);
    if (now.empty() || now == try_read_file(JobFolder(queue_.folder(), name_).file("began-from"))) {
      return false;
    }
    start(job);
    return true;
  }

  QueueState queue_state() override { return queue_.queue_state(name_); }

  void fetch(const Content& content, bool sync) override {
    for (const double asked = steady_seconds();; interruptible_sleep(1)) {
      try {
        ServedJob::fetch(content, sync);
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

  void cancel() override {
    ServedJob::cancel();
    queue_.cancel(name_);
  }

 private:
  /// Empty if the job has left nothing to resume from.
  std::string checkpoint_digest(const Job& job) const {
    if (!job.action.checkpoint) {
      return {};
    }
    const std::string folder =
        StoreLayout(queue_.folder() + "/store").checkpoint(job.key, job.snapshot_key()) + "/kept/checkpoint";
    return list_folder(folder).empty() ? "" : scan_output(folder, site_.store.digests()).content.digest.hex();
  }

  const ClusterContext& site_;
  SlurmQueue& queue_;
};

class Slurm : public Cluster {
 public:
  using Cluster::Cluster;

  bool shares_files() const override { return true; }

  RemoteCapacity capacity() override {
    const SlurmPartition& partition = queue_.partition();
    return {partition.least_cpus, partition.most_cpus, partition.most_gpus};
  }
  std::optional<Trainer> trainer() override { return local_capacity().trainer; }

  Strings host_differences(const std::string& host_inputs) override {
    // A job has this process's variables, so on a workstation it would find what this finds.
    if (site_.settings.setup.empty() && queue_.partition().is_only_this_machine) {
      return decode<Strings>(server_->ask({RemoteRequest::Verb::CheckHost, "", host_inputs})).value();
    }
    return check_.differences(host_inputs);
  }

  void note_holding(const std::string& host_inputs) override { known_.note(host_inputs, true); }

  std::shared_ptr<ClusterJob> open_job(const std::string& name) override {
    return std::make_shared<SlurmJob>(server_.get(), name, site_, queue_);
  }

 private:
  SlurmQueue queue_{site_};
  Lazy<RemoteServer> server_{[this] { return RemoteServer(queue_.folder(), site_.top); }};
  KnownHostInputs known_{site_.folder, digest_of_choice(site_.settings)};
  SlurmCheckJob check_job_{site_, queue_};
  HostCheck check_{site_, known_, check_job_};
};

}  // namespace

std::unique_ptr<Cluster> make_slurm_cluster(ClusterContext site) {
  return std::make_unique<Slurm>(std::move(site));
}

}  // namespace mlbuild
