#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "execution/executor.h"
#include "executors/remote/cluster.h"
#include "executors/remote/job_names.h"
#include "executors/remote/remote_job.h"
#include "worker/worker.h"

namespace mlbuild {

/// Slurm, SSH or Kubernetes. It submits, polls, streams and cancels; the remote worker is this same program.
class RemoteExecutor : public Executor, public Platform {
 public:
  RemoteExecutor(const ClusterContext& site, Worker& worker, std::unique_ptr<Cluster> cluster);

  Platform& platform() override { return *this; }
  const ExecutorSettings& settings() const override { return settings_; }
  ResourcePool& resources() override { return pool_; }
  void check(const Target& target) override { cluster_->check(target); }
  int all_cpus() override { return capacity_->cpus; }
  int most_cpus() override { return may_add_machines() ? 0 : capacity_->most_cpus; }
  int gpus() override { return capacity_->gpus; }
  const Trainer& trainer() override;

  /// True unless the last job on this executor ran without system-call tracing.
  bool supports_tracing() override { return !status_of(unwatched_file()).exists(); }

  /// Asks the cluster about each set once in a build.
  Strings host_differences(const Digest& set, const ObservedInputs& inputs) override;

  Outcome run(const Job& job, JobListener& listener) override;
  bool cancel(const std::string& run) override;

 private:
  std::string unwatched_file() const { return folder_ + "/unwatched"; }
  Outcome follow_to_its_end(const Job& job, const Submission& submission, JobListener& listener);
  void require_valid(const Job& job, bool picked_up, RemoteJob& remote, Outcome& outcome);
  void note_success(const Outcome& outcome);

  ExecutorSettings settings_;
  std::string folder_;  ///< The executor's own in this checkout.
  Store& store_;
  Environments& environments_;
  const Validator& validator_;
  JobNames names_;
  std::unique_ptr<Cluster> cluster_;
  ResourcePool pool_;
  Lazy<RemoteCapacity> capacity_;
  Lazy<std::optional<Trainer>> trainer_;
  std::mutex mutex_;
  std::unordered_map<Digest, Strings> differences_;
};

}  // namespace mlbuild
