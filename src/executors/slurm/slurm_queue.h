#pragma once

#include <map>
#include <mutex>

#include "base/clock.h"
#include "base/lazy.h"
#include "executors/remote/cluster.h"
#include "executors/slurm/slurm_request.h"

namespace mlbuild {

/// How long NFS may go on saying that a file is missing, and some more.
constexpr double kNetworkFilesystemDelay = 90;

/// Runs one of Slurm's commands without the user's own filters, such as SQUEUE_PARTITION, which would hide
/// jobs.
std::string ask_slurm(Strings words, const std::string& doing, bool interruptible = true);

/// sbatch has refused a job, and names GPUs as the reason.
class GpusRefused : public Error {
 public:
  explicit GpusRefused(const std::string& message) : Error(Kind::Failure, message) {}
};

/// The Slurm jobs of one executor, by the names of their folders. Thread-safe.
class SlurmQueue {
 public:
  explicit SlurmQueue(const ClusterContext& site);

  /// The remote worker's.
  const std::string& folder() const { return folder_; }
  const SlurmPartition& partition() const { return partition_.get(); }

  /// Submits a job that runs `mlbuild remote-worker VERB` in its folder. Throws GpusRefused.
  void submit(const std::string& name, const Strings& flags, std::string_view verb);
  QueueState queue_state(const std::string& name);
  void cancel(const std::string& name);

 private:
  struct Listed {
    double id = 0;
    QueueState queue_state;
  };

  std::string job_name(const std::string& name) const;
  void refresh();
  void note(const std::vector<std::string_view>& columns);

  const ClusterContext& site_;
  std::string folder_;
  Lazy<SlurmPartition> partition_{[this] { return SlurmPartition::read(site_.settings); }};
  std::mutex mutex_;
  std::map<std::string, Listed> jobs_;
  std::string trouble_;
  double last_polled_ = 0;
  double last_submitted_ = steady_seconds();
};

}  // namespace mlbuild
