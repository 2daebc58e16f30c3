#pragma once

#include "execution/executor.h"
#include "worker/worker.h"

namespace mlbuild::adopt {

/// This machine, except that the new target takes the discovery run for its run if it can.
class DiscoveryExecutor : public Executor {
 public:
  /// `worker` is the one that made the discovery run.
  DiscoveryExecutor(Executor& local, Worker& worker, DiscoveryRun& discovery)
      : local_(local), worker_(worker), discovery_(discovery) {}

  Platform& platform() override { return local_.platform(); }
  Outcome run(const Job& job, JobListener& listener) override;

  /// Why the discovery run cannot stand for a run of the job, in words; empty if it can.
  std::string mismatch(const Job& job) const;

 private:
  Executor& local_;
  Worker& worker_;
  DiscoveryRun& discovery_;
};

}  // namespace mlbuild::adopt
