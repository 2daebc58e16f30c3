#pragma once

#include <memory>
#include <span>

#include "engine/action_factory.h"
#include "engine/materializer.h"
#include "engine/runner.h"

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
  bool is_from_expansion = false;
};

/// Brings one target up to date in three steps: decide, execute, commit. Thread-safe.
class TargetBuilder {
 public:
  struct Stages {
    ActionFactory& actions;
    Cache& cache;
    Runner& runner;
    Materializer& materializer;
    Publisher& publisher;
  };

  TargetBuilder(const BuildContext& context, const Stages& stages) : context_(context), stages_(stages) {}

  // The scheduler calls these two. Trouble is a failed report, and not thrown.

  /// Needs no resources and no lock. Fills the report and returns null, or returns what may have to run. The
  /// target's dependencies must be usable.
  std::unique_ptr<PendingJob> check(const Task& task);

  /// Locks, decides, and if need be executes and commits.
  void run(const Task& task, PendingJob& pending, const Strings& gpus, CpuShare cpu_share);

  // The single steps, which expansions use too. They do throw.

  /// Keeps other builds of the same snapshot from running the job meanwhile.
  FileLock lock(const Task& task, const Job& job);

  /// Looks a job up and places a hit. The report then has its status and what had to be put back.
  Lookup look_up(const Task& task, const PendingJob& pending, Query::Depth depth);

  /// What a job is to be run for.
  struct Plan {
    Job::Purpose purpose = Job::Purpose::Build;
    std::optional<Result> expected;     ///< For --check.
    std::optional<CpuShare> cpu_share;  ///< That the expected result had.
  };

  /// With the lock held. Gives nothing if a hit or an acceptance has filled the report.
  std::optional<Plan> decide(const Task& task, const PendingJob& pending);

  /// Makes a stored result the target's, and places it.
  void commit(const Task& task, const Result& result, bool reusable);

  /// Like `commit`, for a result that was made under another label.
  void adopt(const Task& task, Result result);

  bool check_tracked_data(const Result& result);

  /// Puts the result in the report, and checks its gates.
  void report_result(Result result, TargetReport& report);

  const BuildContext& context() const { return context_; }
  const Stages& stages() const { return stages_; }

 private:
  /// Says whether the job is a trial that an earlier build stopped, and if so fills the report.
  bool report_earlier_stop(const Task& task, const PendingJob& pending);
  void execute(const Task& task, PendingJob& pending, const Plan& plan);
  void conclude(const Task& task, const Plan& plan, Run& run);
  void accept_edits(const Task& task, const PendingJob& pending);
  void build_environment(TargetReport& report);

  const BuildContext& context_;
  Stages stages_;
};

/// Makes the exception that is being handled the report's failure.
void report_exception(TargetReport& report);

}  // namespace mlbuild
