#pragma once

#include <functional>

#include "environment/trainer.h"
#include "execution/job.h"
#include "os/process/variables.h"

namespace mlbuild {

/// Where a step with a checkpoint keeps what must outlast it.
struct CheckpointFiles {
  std::string folder;  ///< Holds `checkpoint/` and `metrics.jsonl`.
  std::string trace;
};

/// A job, with what this machine provides for it.
struct Attempt {
  const Job& job;
  JobListener& listener;
  const Variables& variables;  ///< The caller's.
  std::optional<InstalledEnvironment> environment;
  const Trainer* trainer = nullptr;
  std::optional<CheckpointFiles> checkpoint;
  Resumption resumption;

  /// Told at once, with its path, if an input is written to under the step.
  std::function<void(const std::string&)> on_tainted = [](const std::string& /*path*/) {};
};

}  // namespace mlbuild
