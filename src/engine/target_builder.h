#pragma once

#include <memory>
#include <span>

#include "engine/cache.h"
#include "engine/describer.h"
#include "engine/run.h"

namespace mlbuild {

/// Brings one target up to date, in two halves: a cheap one that needs no resources, and the run.
/// Thread-safe. Neither half throws: trouble is a failed report.
class TargetBuilder {
 public:
  TargetBuilder(BuildContext& context, std::span<const TargetReport> built);

  /// Fills the report and returns null, or returns the action that has to run.
  /// The target's dependencies must be usable.
  std::unique_ptr<Action> check(bool forced, TargetReport& report);

  void run(Action action, bool forced, const Strings& gpus, TargetReport& report);

  /// Gives a target a result that is not of its own run, and judges it by the target's gates.
  void adopt(Result result, TargetReport& report);

  Describer& describer() { return describer_; }
  Cache& cache() { return cache_; }

 private:
  void accept(Hit hit, TargetReport& report);
  void build_environment(TargetReport& report);
  void judge(TargetReport& report) const;
  Strings reasons_to_run(const Action& action, bool forced, bool damaged);

  /// Says whether the action was still current once its key was locked.
  bool run_locked(const Action& action, bool forced, const Strings& gpus, TargetReport& report);

  BuildContext& context_;
  Describer describer_;
  Cache cache_;
  Lazy<Operator> operator_;
};

/// Calls `work`, and makes what it throws the report's failure.
void report_errors(TargetReport& report, const std::function<void()>& work);

}  // namespace mlbuild
