#pragma once

#include "base/parallel.h"
#include "execution/executor.h"
#include "execution/gpu_lease.h"
#include "executors/multinode/nodes.h"
#include "os/gpu/gpus.h"
#include "os/machine.h"
#include "worker/worker.h"

namespace mlbuild {

/// This machine.
class LocalExecutor : public Executor, public Platform {
 public:
  /// Steps may use `cpus` of the machine's CPUs.
  LocalExecutor(ExecutorSettings settings, Worker& worker, const Variables& variables, int cpus,
                const std::function<void(const std::string&)>& notice)
      : settings_(std::move(settings)),
        worker_(worker),
        variables_(variables),
        gpus_([&variables, notice] {
          Gpus found = find_gpus(variables);
          if (!found.trouble.empty()) {
            notice("this machine's GPUs go unused, as " + found.trouble);
          }
          return std::move(found.names);
        }),
        pool_(cpus, gpus_) {}

  Platform& platform() override { return *this; }
  const ExecutorSettings& settings() const override { return settings_; }
  ResourcePool& resources() override { return pool_; }
  int all_cpus() override { return static_cast<int>(processor_count()); }
  int gpus() override { return static_cast<int>(gpus_->size()); }
  const Trainer& trainer() override { return worker_.trainer(); }
  bool supports_tracing() override { return worker_.supports_tracing(); }

  Strings host_differences(const Digest& set, const ObservedInputs& inputs) override {
    return worker_.host_differences(set, inputs);
  }

  Outcome run(const Job& job, JobListener& listener) override;

  /// The pool shares the GPUs out within one build. This waits until as many as the job was granted are free
  /// of the user's other builds too, and gives the job those.
  GpuLease lease_gpus(Job& job, JobListener& listener);

 private:
  Outcome run_here(const Job& job, JobListener& listener);

  ExecutorSettings settings_;
  Worker& worker_;
  const Variables& variables_;
  Lazy<Strings> gpus_;
  Lazy<Strings> gpu_identities_{[this] { return gpu_identities(gpus_.get(), variables_); }};
  ResourcePool pool_;
};

}  // namespace mlbuild
