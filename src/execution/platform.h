#pragma once

#include "action/observed_input.h"
#include "environment/trainer.h"
#include "execution/resource_pool.h"
#include "workspace/settings/settings.h"

namespace mlbuild {

/// What validation asks of the machines that a step runs on. Thread-safe.
class HostProbe {
 public:
  virtual ~HostProbe() = default;

  /// Whether a step's system calls can be traced there.
  virtual bool supports_tracing() = 0;
  /// How the machines differ from a set of host inputs, in words. `set` is the digest of `inputs`.
  virtual Strings host_differences(const Digest& set, const ObservedInputs& inputs) = 0;
};

/// What an executor's machines offer. Thread-safe. No other machine is reached before a question needs it.
class Platform : public HostProbe {
 public:
  virtual const ExecutorSettings& settings() const = 0;

  /// What the running steps divide among them. Only the scheduler uses it.
  virtual ResourcePool& resources() = 0;

  /// Throws if the target could never run there. Reaches no other machine.
  virtual void check(const Target& /*target*/) {}

  /// What `cpus = "all"` stands for.
  virtual int all_cpus() = 0;
  /// The most CPUs that a step can ask for; 0 for any number.
  virtual int most_cpus() { return 0; }
  virtual int gpus() = 0;
  /// Throws if the machines have none.
  virtual const Trainer& trainer() = 0;

  bool is_local() const { return settings().kind == ExecutorSettings::Kind::Local; }
  /// Whether machines with more may be started, if a step asks.
  bool may_add_machines() const { return settings().kind == ExecutorSettings::Kind::Kubernetes; }
};

}  // namespace mlbuild
