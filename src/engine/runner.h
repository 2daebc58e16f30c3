#pragma once

#include <atomic>

#include "engine/publisher.h"
#include "execution/executor.h"
#include "os/process/interrupt.h"

namespace mlbuild {

/// One run, between its execution and its record in the lineage.
struct Run {
  const Job& job;
  RunRecord record;
  Outcome outcome;
  bool is_stored = false;
  std::optional<Error> trouble;  ///< What went wrong after the step had ended.
  std::unique_ptr<InterruptDeferral> deferral;

  bool succeeded() const { return outcome.succeeded() && !trouble; }
};

/// Gives jobs to executors, stores their results, and tells the display and the lineage. Thread-safe.
class Runner {
 public:
  Runner(const BuildContext& context, Publisher& publisher, ResultIndex& index)
      : context_(context), publisher_(publisher), index_(index) {}

  /// Runs a job once, under a new id and with its lock held, and stores a reusable result. The report brings
  /// the reasons. Throws only SourceChanged.
  Run execute(Job& job, Executor& executor, const TargetReport& report);

  /// Tells the lineage and the report how a run went. Says whether the run is done, as it is even if its
  /// outputs could not be placed.
  bool finish(Run run, TargetReport& report);

  /// Tells the lineage of a run that no executor made, and that gave no result.
  void record_stopped(const Target& target, const Job& job, Outcome outcome);

  /// Stores an accepted result as a run of its own, by this user, and tells the lineage.
  void record_acceptance(const Target& target, const Job& job, RunDetails& details);

  /// Stores and records the union of a target's shares. Returns warnings.
  Strings record_union(const Target& target, const Job& job, const Platform& platform, RunDetails& details,
                       bool reusable);

 private:
  /// Gives a record an id, a start and an author. A step that is reproduced has no target. It does not come
  /// from the work tree, so it gets no commit.
  void sign(const Target* target, const Job& job, RunRecord& record);
  void note_unused_gpu(const Job& job, Platform& platform, const Target* target);
  void store_derived(const Job& job, RunDetails& details, bool reusable);
  void store_result(const Job& job, Outcome& outcome, RunRecord& record);
  void tell_what_is_kept(const Job& job, const Outcome& outcome, TargetReport& report);

  const BuildContext& context_;
  Publisher& publisher_;
  ResultIndex& index_;
  std::atomic<bool> said_unused_gpu_ = false;
};

}  // namespace mlbuild
