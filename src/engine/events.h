#pragma once

#include <optional>
#include <string>

#include "action/run_record.h"
#include "cache/cache.h"
#include "execution/outcome.h"
#include "graph/target.h"

namespace mlbuild {

enum class Status { Skipped, Cached, Ran, Failed, Stale, Stopped };

constexpr std::array<std::string_view, 6> value_names(Status /*status*/) {
  return {"skipped", "cached", "ran", "failed", "stale", "stopped"};
}

/// How a target came out in this build.
struct TargetReport {
  std::string label;
  const Target* target = nullptr;  ///< Null for a step that is reproduced.
  Status status = Status::Skipped;
  Strings reasons;
  std::optional<Result> result;  ///< What is in mlbuild-out, with scraped metrics. A missed gate keeps it.
  bool usable = false;           ///< Whether dependents may read it.
  bool is_trial = false;         ///< A trial's failure is not the build's.
  bool was_accepted = false;     ///< In this build, its last result was accepted for edited sources.
  std::string error;
  Strings hints;
  Strings warnings;
  std::string log_path;              ///< Of a run that failed.
  std::vector<Named<Value>> chosen;  ///< The params that a sweep chose, for a trial or as the best.
  std::shared_ptr<const MedianRule> stop_rule;  ///< Of a trial. Once stopped, its result has no outputs.

  bool is_placed = true;  ///< False if its files were left in the store or the shared cache.
  bool lost_input =
      false;  ///< The shared cache could not supply what it needs, which must be built after all.
  bool is_reusable = true;  ///< False for a run whose result is not in the cache.
  StepTimes times;
  double spent = 0;  ///< Money, in this build.

  RecordedReads reads;         ///< What was read to describe it and, for a hit, to look it up.
  bool is_repeatable = false;  ///< A hit that a later build could repeat without doing anything.
  std::vector<Fact> facts;     ///< Of its run, if an expansion made its job.
  std::string kept;            ///< The hint that says where the files of its last failed run are.

  double checked_at = 0;  ///< On the steady clock, as are the next two.
  double started_at = 0;
  double finished_at = 0;

  /// Of a hit. What a sweep saves is counted with its trials.
  double saved_seconds() const { return target->sweep ? 0 : result->seconds; }
  double saved_money() const { return target->sweep ? 0 : result->cost; }
};

/// Told what happens, for people to watch. Calls come from many threads.
class BuildDisplay {
 public:
  virtual ~BuildDisplay() = default;

  virtual void step_started(const std::string& /*label*/, const Action& /*action*/) {}
  virtual void step_staged(const std::string& /*label*/, const std::string& /*output_folder*/) {}
  virtual void step_output(const std::string& /*label*/, std::string_view /*bytes*/) {}
  virtual void step_progress(const std::string& /*label*/, const Progress& /*progress*/) {}
  virtual void target_finished(const TargetReport& /*report*/) {}
  virtual void notice(const std::string& text) = 0;
};

/// The lasting record of runs. This class itself records nothing. Calls come from many threads.
class BuildHistory : public PastRuns {
 public:
  /// The state of the repository. The first answer stands for the whole build.
  virtual GitState repository_state() { return {}; }

  /// That state, for a step that is about to run. It is clean only if the commit has the target's declaration
  /// and the job's code.
  virtual GitState git_state(const Target& /*target*/, const Job& /*job*/) { return {}; }

  /// Whether the commit also has these sources.
  virtual bool commit_has(const std::vector<UsedInput>& /*sources*/) { return true; }

  virtual void run_started(const RunRecord& /*record*/) {}
  virtual void run_progressed(const std::string& /*run*/, const RunProgress& /*progress*/) {}
  virtual void run_ended(const RunDetails& /*details*/) {}
  virtual void run_found(const RunDetails& /*details*/) {}
  virtual void run_reused(const std::string& /*run*/) {}
  virtual void result_uploaded(const std::string& /*run*/) {}
  virtual void outputs_placed(const std::string& /*label*/, const std::string& /*run*/) {}

  /// Of this matrix or sweep, only these members or trials still have outputs.
  virtual void members_placed(const std::string& /*label*/, const Strings& /*members*/) {}
};

}  // namespace mlbuild
