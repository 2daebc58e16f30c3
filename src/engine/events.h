#pragma once

#include <optional>
#include <string>

#include "action/run_record.h"
#include "graph/target.h"
#include "worker/job.h"

namespace mlbuild {

enum class Status { Skipped, Cached, Ran, Failed, Stale };

std::string_view status_name(Status status);

/// How a target came out in this build.
struct TargetReport {
  const Target* target = nullptr;
  Status status = Status::Skipped;
  Strings reasons;
  std::optional<Result> result;  ///< What is in mlbuild-out, with scraped metrics. A missed gate keeps it.
  bool usable = false;           ///< Whether dependents may read it.
  bool is_trial = false;         ///< Its failure is not the build's.
  std::string error;
  Strings hints;
  Strings warnings;
  std::string log_path;              ///< Of a run that failed.
  std::vector<Named<Value>> chosen;  ///< The params that a sweep chose, for a trial or as the best.

  bool is_placed = true;  ///< False if its files were left in the shared cache.
  bool lost_input =
      false;  ///< The shared cache could not supply what it needs, which must be built after all.
  std::string changed_host_file;
  Strings differences;  ///< From the run that it reproduces.
  StepTimes times;
  double spent = 0;  ///< Money, in this build.

  Digest sources_stamp;  ///< Of its sources' statuses, as they were when it was found to be cached.

  double checked_at = 0;  ///< These three are on the steady clock.
  double started_at = 0;
  double finished_at = 0;
};

/// Told what happens, for people to watch. Calls come from many threads.
class BuildDisplay {
 public:
  virtual ~BuildDisplay() = default;

  virtual void step_started(const Action& action, const Strings& reasons) = 0;
  virtual void step_staged(const Target& target, const std::string& output_folder) = 0;
  virtual void step_output(const Target& target, std::string_view bytes) = 0;
  virtual void step_progress(const Target& target, const Progress& progress) = 0;
  virtual void target_finished(const TargetReport& report) = 0;
  virtual void notice(const std::string& text) = 0;
};

/// The lasting record of runs. Calls come from many threads.
class BuildHistory {
 public:
  virtual ~BuildHistory() = default;

  struct Previous {
    Manifest manifest;
    bool failed = false;
  };

  /// What the target was before this build; nothing if it never ran.
  virtual std::optional<Previous> previous(const std::string& label) = 0;

  /// The run that the label's outputs were last known to come from, before this build; empty for none.
  virtual std::string placed_run(const std::string& label) = 0;

  /// The state of the repository, for a step that reads these files.
  virtual GitState git_state(const Action& action) = 0;

  virtual void run_started(const RunRecord& record) = 0;
  virtual void run_ended(RunDetails details) = 0;
  virtual void run_found(RunDetails details) = 0;
  virtual void outputs_placed(const std::string& label, const std::string& run) = 0;

  /// Of this matrix or sweep, only these members or trials still have outputs.
  virtual void members_placed(const std::string& label, const Strings& members) = 0;
};

/// For runs that leave no trace in the lineage.
class UnrecordedHistory : public BuildHistory {
 public:
  std::optional<Previous> previous(const std::string& /*label*/) override { return std::nullopt; }
  std::string placed_run(const std::string& /*label*/) override { return {}; }
  void members_placed(const std::string& /*label*/, const Strings& /*members*/) override {}
  GitState git_state(const Action& /*action*/) override { return {}; }
  void run_started(const RunRecord& /*record*/) override {}
  void run_ended(RunDetails /*details*/) override {}
  void run_found(RunDetails /*details*/) override {}
  void outputs_placed(const std::string& /*label*/, const std::string& /*run*/) override {}
};

}  // namespace mlbuild
