#pragma once

#include "execution/executor.h"
#include "worker/worker.h"

namespace mlbuild::adopt {

/// Why a discovery run cannot stand for a run of the job, in words; empty if the job shows all that it used
/// alike.
std::string discovery_mismatch(const DiscoveryRun& discovery, const Job& job, Store& store);

/// This machine, except that the new target takes the discovery run for its run if it can.
class DiscoveryExecutor : public Executor {
 public:
  /// `worker` is the one that made the discovery run. `was_taken` is set when the discovery run's files are
  /// stored.
  DiscoveryExecutor(Executor& local, Worker& worker, Store& store, DiscoveryRun& discovery, bool& was_taken)
      : local_(local), worker_(worker), store_(store), discovery_(discovery), was_taken_(was_taken) {}

  const ExecutorSettings& settings() const override { return local_.settings(); }
  ResourcePool& resources() override { return local_.resources(); }
  int all_cpus() override { return local_.all_cpus(); }
  int gpus() override { return local_.gpus(); }
  const Trainer& trainer() override { return local_.trainer(); }
  bool supports_tracing() override { return local_.supports_tracing(); }

  Strings host_differences(const Digest& set, const ObservedInputs& inputs) override {
    return local_.host_differences(set, inputs);
  }

  Outcome run(const Job& job, JobListener& listener) override;

 private:
  Executor& local_;
  Worker& worker_;
  Store& store_;
  DiscoveryRun& discovery_;
  bool& was_taken_;
};

}  // namespace mlbuild::adopt
