#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "action/recipe.h"
#include "action/run_record.h"
#include "base/error.h"
#include "environment/trainer.h"
#include "graph/target.h"
#include "os/scratch_folder.h"
#include "store/scan.h"
#include "worker/staged_files.h"

namespace mlbuild {

class RemoteExecutor;

/// A file or folder that a step reads.
struct Material {
  const Input* input = nullptr;  ///< Null for a source.
  std::string path;  ///< A source's path from the root; or where it goes inside an input with several parts.
  std::string origin;  ///< The user's file; or, for a stored one, its copy in mlbuild-out.
  Scan scan;

  const Target* producer = nullptr;  ///< Set if a target of this build made it.
  const Result* result = nullptr;
  const MadeOutput* output = nullptr;
  bool stored = false;
  std::shared_ptr<const UsedInput> recorded;  ///< Set if it comes from a record.
};

/// A target with everything resolved that its step can see.
struct Action {
  const Target* target = nullptr;
  std::vector<Material> materials;
  Strings input_names;  ///< The file name of each of the target's inputs.
  int cpus = 1;
  int gpus = 0;
  const Trainer* trainer = nullptr;
  std::shared_ptr<const PinnedEnvironment> environment;  ///< If it declares one.
  std::map<std::string, std::string> passed;             ///< The values of its `pass_env` that are set.
  RemoteExecutor* executor = nullptr;                    ///< Null for this machine.

  Manifest manifest;
  ActionKey key;
  double described_at = 0;  ///< On the steady clock.
};

/// How far a running step has come.
struct Progress {
  double done = 0;
  double total = 0;  ///< 0 if unknown.
  bool in_bytes = false;
  Metrics latest;

  static auto fields(auto& self) { return std::tie(self.done, self.total, self.in_bytes, self.latest); }
};

/// Where a run's time went, in seconds.
struct StepTimes {
  double queued = 0;
  double startup = 0;
  double environment = 0;
  double transfer = 0;
  double run = 0;

  /// A queue costs nothing.
  double paid() const { return startup + environment + transfer + run; }
};

/// Where a step with a checkpoint keeps what must outlast it.
struct CheckpointFiles {
  std::string folder;  ///< Holds `checkpoint/` and `metrics.jsonl`.
  std::string trace;
};

/// One attempt at an action.
struct Job {
  const Action& action;
  Strings gpus;
  std::string log_path;
  std::optional<CheckpointFiles> checkpoint;
  std::function<void(const std::string&)> on_staged;  ///< With the folder where its outputs will appear.
  std::function<void(std::string_view)> on_output;
  std::function<void(const Progress&)> on_progress;
  std::function<void(const std::string&)> on_notice;
  std::optional<InstalledEnvironment> environment;

  /// Told at once, with the cause, if an input is written to under the step.
  std::function<void(const std::string&)> on_tainted;
};

/// How an attempt went.
struct Attempt {
  std::unique_ptr<RemovalGuard> folder;  ///< What the step left, with its outputs in `out`.
  std::optional<Error> error;
  Strings hints;
  Strings warnings;  ///< For the user, whether or not it failed.
  StagedFiles staged;
  Metrics history;
  Metrics metrics;  ///< The last value of each.
  std::vector<Fact> logged_params;
  std::shared_ptr<const ObservedInputs> host_inputs;
  bool observed = true;
  std::string changed_host_file;  ///< Its outputs are usable, but not reusable.
  std::vector<Fact> facts;
  StepTimes times;
  std::optional<RunRecord> far_record;  ///< As the machine that ran it saw it.
};

/// A source is no longer as the action describes it. Nothing has run, so it can be described again.
class SourceChanged : public Error {
 public:
  explicit SourceChanged(const std::string& path)
      : Error(Kind::Failure, printable(path) + " kept changing as the step was about to start") {}
};

}  // namespace mlbuild
