#pragma once

#include <functional>
#include <future>
#include <memory>

#include "execution/job.h"
#include "store/store.h"

namespace mlbuild {

/// Where a run's time went, in seconds.
struct StepTimes {
  double queued = 0;
  double startup = 0;
  double environment = 0;
  double transfer = 0;
  double run = 0;

  /// A queue costs nothing.
  double paid() const { return startup + environment + transfer + run; }

  /// A quicker step is cheaper to run again after a power cut than to wait for the disk.
  bool is_worth_syncing() const { return run >= 2; }

  static auto fields(auto& self) {
    return std::tie(self.queued, self.startup, self.environment, self.transfer, self.run);
  }
};

/// What an observed step was stopped for, and may be started again with.
struct Needs {
  Strings files;  ///< Lazy entries.
  Strings variables;

  bool empty() const { return files.empty() && variables.empty(); }
  static auto fields(auto& self) { return std::tie(self.files, self.variables); }
};

/// How a job went. The files that it names are in the store.
struct Outcome {
  RunStatus status = RunStatus::Done;
  std::string error;
  Strings hints;
  Strings warnings;  ///< For the user, whether or not it failed.

  std::vector<MadeOutput> outputs;
  Metrics metrics;  ///< The last value of each.
  MetricHistory history;
  std::vector<Fact> logged_params;
  Resumption resumption;
  Content checkpoint;          ///< What it left for a step that continues it.
  bool has_leftovers = false;  ///< The run's folder stays in the store.

  std::shared_ptr<const ObservedInputs> host_inputs;       ///< Null if it depends on no host.
  std::shared_ptr<const ObservedInputs> workspace_inputs;  ///< Null without `may_read`.
  /// What it used of the tree that it was shown, if that is not the tree of this build's job.
  std::shared_ptr<const Tree> shown;
  std::optional<FileOrder> file_order;  ///< If its code asks for files' times.
  bool observed = true;
  std::string changed_host_file;  ///< If set, the outputs are usable, but not reusable.

  Needs needs;
  Strings
      sought;  ///< What it looked for in vain on a cluster, from the root; `/` follows what it would list.

  std::string host;  ///< Empty for this machine.
  std::vector<Fact> facts;
  StepTimes times;

  /// The outputs reach the disk while they are hashed, stored and placed.
  std::shared_future<void> syncing;

  /// If set, it drops what was kept in case of a kill, such as the checkpoint.
  std::function<void()> release;

  void await_disk();

  /// Call it once the result is stored. It waits for the disk, and only then releases.
  void conclude();

  bool succeeded() const { return status == RunStatus::Done; }
  void fail(const Error& cause);

  /// Whether its result may be served to later builds.
  bool is_reusable(const Job& job) const;

  static auto fields(auto& self) {
    return std::tie(self.status, self.error, self.hints, self.warnings, self.outputs, self.metrics,
                    self.history, self.logged_params, self.resumption, self.checkpoint, self.has_leftovers,
                    self.host_inputs, self.observed, self.changed_host_file, self.host, self.facts,
                    self.times, self.workspace_inputs, self.shown, self.file_order, self.needs, self.sought);
  }
};

}  // namespace mlbuild
