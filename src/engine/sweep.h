#pragma once

#include <optional>
#include <vector>

#include "engine/events.h"

namespace mlbuild {

struct TrialRequest {
  Target target;
  std::vector<Named<Value>> chosen;
};

class TrialRunner {
 public:
  virtual ~TrialRunner() = default;

  /// Builds the trials as ordinary targets, and waits for them all. Reports come in the order asked.
  virtual std::vector<const TargetReport*> run_trials(std::vector<TrialRequest> trials, bool forced) = 0;
};

/// Runs the sweep of `report.target`, sets the report's status and reasons, and returns the best trial's
/// result. Returns nothing if the build stopped first, or a dry run met a stale trial.
std::optional<Result> run_sweep(TrialRunner& runner, bool forced, TargetReport& report);

}  // namespace mlbuild
