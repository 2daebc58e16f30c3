#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "execution/executor.h"
#include "executors/remote/cluster.h"
#include "executors/remote/job_names.h"
#include "worker/worker.h"

namespace mlbuild {

/// Slurm, SSH or Kubernetes. It submits, polls, streams and cancels; the remote worker is this same program.
class RemoteExecutor : public Executor, public Platform {
 public:
  RemoteExecutor(std::unique_ptr<Cluster> cluster, Worker& worker)
      : cluster_(std::move(cluster)), worker_(worker) {}

  Platform& platform() override { return *this; }
  const ExecutorSettings& settings() const override { return site_.settings; }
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
  std::string unwatched_file() const { return site_.folder + "/unwatched"; }
  Outcome follow_to_its_end(const Job& job, const Submission& submission, JobListener& listener);
  void note_success(const Outcome& outcome);

  std::unique_ptr<Cluster> cluster_;
  Worker& worker_;
  const ClusterContext& site_ = cluster_->site();
  JobNames names_{site_.folder};
  ResourcePool pool_{static_cast<int>(cluster_->slots())};
  Lazy<RemoteCapacity> capacity_{[this] { return cluster_->capacity(); }};
  Lazy<std::optional<Trainer>> trainer_{[this] { return cluster_->trainer(); }};
  std::mutex mutex_;
  std::unordered_map<Digest, Strings> differences_;
};

}  // namespace mlbuild
