#pragma once

#include "base/clock.h"
#include "data/data_sources.h"
#include "engine/events.h"
#include "executors/executor_set.h"

namespace mlbuild {

enum class BuildMode : uint8_t {
  Build,
  Force,         ///< The requested targets run again, and their results are replaced.
  Check,         ///< Every target runs again, and is compared with its result.
  Accept,        ///< Nothing runs: a requested target keeps its last result, across edits to its sources.
  DryRun,        ///< Says what Build would run.
  ForcedDryRun,  ///< Says what Force would run.
};

struct BuildOptions {
  int jobs = 1;
  BuildMode mode = BuildMode::Build;
  bool keep_going = false;
  bool exact = false;
  bool keep_failed = false;
  bool is_grid = false;       ///< A label may stand for several targets, so nothing goes to mlbuild-out.
  bool queues_steps = false;  ///< Each step on this machine waits its turn among the user's detached builds.
  std::string executor;       ///< For the targets that name none; "local" also overrides those that do.

  bool is_dry_run() const { return mode == BuildMode::DryRun || mode == BuildMode::ForcedDryRun; }
  bool forces() const { return mode == BuildMode::Force || mode == BuildMode::ForcedDryRun; }
};

/// What all the parts of one Engine work on.
struct BuildContext : CacheContext {
  const BuildOptions& options;
  DataSources& data;
  ExecutorSet& executors;
  Environments& environments;
  BuildDisplay& display;
  BuildHistory& history;
  const Clock& clock;
};

}  // namespace mlbuild
