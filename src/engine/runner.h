#pragma once

#include <atomic>

#include "base/clock.h"
#include "engine/events.h"
#include "engine/publisher.h"

namespace mlbuild {

/// Gives jobs to executors, stores their results, and tells the display and the lineage. Thread-safe.
class Runner {
 public:
  Runner(const Workspace& workspace, Store& store, Publisher& publisher, BuildDisplay& display,
         BuildHistory& history, const Clock& clock);

  /// Told of a success once it is stored and before it is recorded. It may add to the record, or throw to
  /// fail the target. `reusable` says whether the result is in the cache.
  using OnSuccess = std::function<void(RunRecord& record, bool reusable)>;

  /// Runs a job once, under a new id, with its key's lock held. The report brings the reasons, and is told
  /// how it went. Says whether the run is done, as it is even if its outputs could not be placed. Throws only
  /// SourceChanged.
  bool run(Job& job, Executor& executor, TargetReport& report, const OnSuccess& on_success);

  /// Stores an accepted result as a run of its own, by this user, and tells the lineage.
  void record_acceptance(const Target& target, const Job& job, const Executor& executor, RunDetails& details);

  /// Stores and records the union of a target's shares. Returns warnings.
  Strings record_union(const Target& target, const Job& job, const Executor& executor, RunDetails& details,
                       bool reusable);

 private:
  class Listener;

  /// Who runs the steps, and on what.
  struct Machine {
    std::string user;
    std::string host;
    std::string processor;
  };

  /// A step that is reproduced has no target. It does not come from the work tree, so it gets no commit.
  RunRecord describe_run(const Target* target, const Job& job, const Executor& executor);
  /// Gives a record that no step made an id, a start and an author. Returns the facts of its job.
  std::vector<Fact> sign(const Target& target, const Job& job, const Executor& executor, RunRecord& record);
  void note_unused_gpu(const Job& job, Executor& executor, const Target* target);
  void store_derived(RunDetails& details, bool reusable);
  void store_result(const Job& job, Outcome& outcome, RunRecord& record);
  void tell_what_is_kept(const Job& job, const Outcome& outcome, TargetReport& report);

  const Workspace& workspace_;
  Store& store_;
  Publisher& publisher_;
  BuildDisplay& display_;
  BuildHistory& history_;
  const Clock& clock_;
  Lazy<Machine> machine_;
  std::atomic<bool> said_unused_gpu_ = false;
};

}  // namespace mlbuild
