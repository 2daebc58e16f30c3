#pragma once

#include <memory>
#include <span>

#include "engine/action_factory.h"
#include "engine/build_options.h"
#include "engine/materializer.h"
#include "engine/runner.h"
#include "executors/executor_set.h"

namespace mlbuild {

/// One target's way through a build.
struct Task {
  TargetReport& report;
  std::span<const TargetReport> built;  ///< For each of the graph's targets.
  bool forced = false;
  bool requested = false;
};

/// A job that has to run, once its executor has room.
struct PendingJob {
  Job job;
  Executor& executor;
  double described_at = 0;  ///< On the steady clock.
  std::string hint;         ///< For its report, if it fails.

  /// If set, it is shown the record of a hit or a run, and throws if that must not be used.
  std::function<void(const RunRecord&)> require;
};

/// Brings one target up to date: describes it, looks it up, and places the hit or runs the job. Thread-safe.
/// Trouble is a failed report, and not thrown.
class TargetBuilder {
 public:
  struct Stages {
    ActionFactory& actions;
    Cache& cache;
    Runner& runner;
    Materializer& materializer;
    Publisher& publisher;
    DataSources& data;
  };

  TargetBuilder(const Stages& stages, const Workspace& workspace, const BuildOptions& options, Store& store,
                ExecutorSet& executors, Environments& environments, BuildDisplay& display, const Clock& clock)
      : stages_(stages),
        workspace_(workspace),
        options_(options),
        store_(store),
        executors_(executors),
        environments_(environments),
        display_(display),
        clock_(clock) {}

  /// The half that needs no resources. Fills the report and returns null, or returns what has to run.
  /// The target's dependencies must be usable.
  std::unique_ptr<PendingJob> check(const Task& task);

  void run(const Task& task, PendingJob& pending, const Strings& gpus);

  /// Gives a target a result that is not of its own run, and judges it by the target's gates.
  void adopt(const Task& task, Result result);

  Job describe(const Task& task, Executor& executor, bool afresh);

  // The rest is for a target with `each`, and does throw.

  /// Says no, and fills the report, if the whole has a result after all.
  bool needs_shares(const Task& task, PendingJob& whole);

  /// A share's result, if the store has it.
  std::optional<Result> find_share(const Target& share, const PendingJob& pending);

  /// Records the union of the shares as the target's run, and places it.
  void give_union(const Task& task, const PendingJob& whole, RunDetails details, bool reusable);

  const Stages& stages() const { return stages_; }
  const BuildOptions& options() const { return options_; }
  Store& store() const { return store_; }
  BuildDisplay& display() const { return display_; }

 private:
  FileLock lock_key(const Task& task, const Job& job);

  /// Says whether a hit or an acceptance has filled the report, so that nothing is to run.
  bool is_answered(const Task& task, PendingJob& pending, Lookup& lookup);
  void run_share(const Task& task, PendingJob& pending);
  /// Whether its files must be in mlbuild-out, wherever they are now.
  bool is_wanted(const Task& task) const;
  /// The same, once they are in the store.
  bool is_to_be_placed(const Task& task) const;
  void place_run(const Task& task, const Result& result, bool reusable);
  Lookup look_up_and_place(const Task& task, const PendingJob& pending, Query::Depth depth);
  void give_result(Result result, TargetReport& report);
  void accept_edits(const Task& task, PendingJob& pending);
  void build_environment(TargetReport& report);

  /// Says whether the job was still current once its key was locked.
  bool run_locked(const Task& task, PendingJob& pending);
  void run_with_retries(PendingJob& pending, TargetReport& report, const Runner::OnSuccess& on_success);
  void require_same(RunRecord& record, const Hit& earlier, const Job& job);

  Stages stages_;
  const Workspace& workspace_;
  const BuildOptions& options_;
  Store& store_;
  ExecutorSet& executors_;
  Environments& environments_;
  BuildDisplay& display_;
  const Clock& clock_;
};

/// Calls `work`, and makes what it throws the report's failure.
void report_errors(TargetReport& report, const std::function<void()>& work);

}  // namespace mlbuild
