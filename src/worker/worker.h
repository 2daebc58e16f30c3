#pragma once

#include "environment/environments.h"
#include "worker/step_runner.h"

namespace mlbuild {

class Checkpoint;

/// Runs actions on this machine. It is the same code in a build and on a cluster's node. Thread-safe.
class Worker {
 public:
  /// `root` is the workspace's, for hints. `variables` are the caller's.
  Worker(Spawner& spawner, Store& store, const Variables& variables, const std::string& root,
         Environments::Site site);

  /// Runs a command once, with its key's lock held, and stores its outputs. Throws only SourceChanged.
  Outcome run(const Job& job, JobListener& listener);

  /// Runs bash on the caller's terminal in the step's sandbox. Returns its exit status.
  int open_shell(const Job& job, JobListener& listener);

  Host& host() { return host_; }
  Environments& environments() { return environments_; }
  const SandboxAbilities& abilities() const { return runner_.abilities(); }

  /// Throws if none is installed.
  const Trainer& trainer() const { return trainer_.get(); }

 private:
  Attempt prepare(const Job& job, JobListener& listener);
  void store_checkpoint(Checkpoint& checkpoint, Outcome& outcome);
  void keep_what_it_wrote(const Job& job, const StepFolder& step, Outcome& outcome);

  Store& store_;
  const Variables& variables_;
  Host host_;
  StepRunner runner_;
  Environments environments_;
  Lazy<Trainer> trainer_;
};

}  // namespace mlbuild
