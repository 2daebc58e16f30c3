#pragma once

#include "execution/executor.h"
#include "os/process/variables.h"

namespace mlbuild {

/// Does the work of `fetch` targets, on this machine. A checksum decides the result, so it needs no sandbox.
class FetchExecutor : public Executor {
 public:
  FetchExecutor(Executor& local, Store& store, const Variables& variables)
      : local_(local), store_(store), variables_(variables) {}

  const ExecutorSettings& settings() const override { return local_.settings(); }
  ResourcePool& resources() override { return local_.resources(); }
  int all_cpus() override { return local_.all_cpus(); }
  int gpus() override { return local_.gpus(); }
  const Trainer& trainer() override { return local_.trainer(); }
  bool supports_tracing() override { return true; }
  Strings host_differences(const Digest& /*set*/, const ObservedInputs& /*inputs*/) override { return {}; }
  Outcome run(const Job& job, JobListener& listener) override;

 private:
  Executor& local_;
  Store& store_;
  const Variables& variables_;
};

}  // namespace mlbuild
