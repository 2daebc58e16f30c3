#pragma once

#include "cache/validator.h"
#include "environment/declared/environments.h"
#include "worker/node.h"
#include "worker/step_runner.h"

namespace mlbuild {

/// The discovery run of `mlbuild add`. What it wrote is still in its folder.
struct DiscoveryRun {
  Job job;
  Outcome outcome;
  std::unique_ptr<StepFolder> step;
  Strings written;  ///< The files and links that it wrote in the workspace, from the root.
  int64_t started_ms = 0;
};

/// Runs actions on this machine. It is the same code in a build and on a cluster's node. Thread-safe.
class Worker : public HostProbe {
 public:
  /// `root` is the workspace's, for hints. `variables` are the caller's.
  Worker(Spawner& spawner, Store& store, const Variables& variables, const std::string& root,
         Environments::Site site);

  /// Runs a command once, with its job's lock held, and stores its outputs. Throws only SourceChanged.
  Outcome run(const Job& job, JobListener& listener);

  /// Runs a command that declares no outputs, and stores none. Throws what kept it from starting.
  DiscoveryRun discover(Job job, JobListener& listener);

  /// Takes a discovery run that succeeded for a run of `job`, which would have shown the command the same
  /// files. This and `set_aside` use up its `step`.
  Outcome conclude(DiscoveryRun& discovery, const Job& job);

  /// Keeps what a discovery run wrote as its run's leftovers, and says whether there are any.
  bool set_aside(DiscoveryRun& discovery);

  /// Runs bash on the caller's terminal in the step's sandbox. Returns its exit status.
  int open_shell(const Job& job, JobListener& listener);

  Loopback make_loopback() { return runner_.make_loopback(); }

  Store& store() { return store_; }
  PythonEditAnalyzer& analyzer() { return analyzer_; }
  const Validator& validator() const { return validator_; }
  Host& host() { return host_; }
  Environments& environments() { return environments_; }
  const SandboxAbilities& abilities() const { return runner_.abilities(); }

  bool supports_tracing() override { return abilities().observes; }
  Strings host_differences(const Digest& set, const ObservedInputs& inputs) override;

  /// If set, it gives the path at which `host_differences` looks at a file or folder of the host.
  std::function<std::string(const std::string&)> redirect_host_path;

  /// Throws if none is installed.
  const Trainer& trainer() const { return trainer_.get(); }

 private:
  Attempt prepare(const Job& job, JobListener& listener);
  Strings python_folders(const Job& job);
  void keep_what_it_wrote(const Job& job, StepFolder& step, Outcome& outcome);

  Store& store_;
  const Variables& variables_;
  Host host_;
  StepRunner runner_;
  Environments environments_;
  PythonEditAnalyzer analyzer_;
  Validator validator_{store_, analyzer_};
  Lazy<Trainer> trainer_;
};

}  // namespace mlbuild
