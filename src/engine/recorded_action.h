#pragma once

#include "action/run_record.h"
#include "worker/job.h"

namespace mlbuild {

/// An action made again from a run's record, with no declarations. Its materials are all taken to be stored.
/// What the machine has to give is for the caller to fill in: `action.trainer` and `action.passed`.
class RecordedAction {
 public:
  /// Throws if the record is not one of a command, or names a place outside the step's folders.
  explicit RecordedAction(const RunRecord& record);
  RecordedAction(const RecordedAction&) = delete;
  RecordedAction& operator=(const RecordedAction&) = delete;

  Target target;
  Action action;

 private:
  void take(const Manifest::Field& field, PinnedEnvironment& environment);
  Input& input_named(const std::string& name);
};

}  // namespace mlbuild
