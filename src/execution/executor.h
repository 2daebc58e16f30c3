#pragma once

#include "environment/trainer.h"
#include "execution/outcome.h"
#include "execution/resource_pool.h"
#include "workspace/settings/settings.h"

namespace mlbuild {

/// A place where actions run. It starts, follows and cancels them, and decides nothing about staleness.
/// Thread-safe. It reaches no other machine before it must. tests/outside/contract_test.cpp holds its
/// contract.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual const ExecutorSettings& settings() const = 0;

  /// What its running steps share. Only the scheduler uses it.
  virtual ResourcePool& resources() = 0;

  /// Throws if it could never run the target. It reaches no other machine.
  virtual void check(const Target& /*target*/) {}

  /// What `cpus = "all"` stands for.
  virtual int all_cpus() = 0;
  /// The most that a step can ask for; 0 for any number.
  virtual int most_cpus() { return 0; }
  virtual int gpus() = 0;
  /// Whether it may start machines with more, if a step asks.
  virtual bool may_add_machines() { return false; }
  /// Throws if it has none.
  virtual const Trainer& trainer() = 0;

  /// Whether it can watch what a step uses.
  virtual bool supports_tracing() = 0;
  /// How its machines differ from a set of host inputs, in words. `set` is their digest.
  virtual Strings host_differences(const Digest& set, const ObservedInputs& inputs) = 0;

  /// Runs a job to its end, or until an interrupt, and brings its outputs into this build's store. The caller
  /// holds the key's lock. A job that an earlier build left is picked up. Throws only SourceChanged.
  virtual Outcome run(const Job& job, JobListener& listener) = 0;

  /// Stops a job that an earlier build left. Says whether its jobs can outlive their build.
  virtual bool cancel(const ActionKey& /*key*/) { return false; }
};

}  // namespace mlbuild
