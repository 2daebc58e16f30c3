#pragma once

#include <optional>
#include <vector>

#include "cli/building/baseline.h"
#include "cli/building/lineage_history.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "engine/engine.h"

namespace mlbuild::cli {

/// In a larger graph, a line for each cached target would bury the others.
constexpr size_t kMostListed = 200;

struct BuildSummary {
  std::vector<const TargetReport*> reports;
  std::vector<const RememberedHit*> unchanged;  ///< The targets that were not read, and have no report.
  BuildEnd counts;
  size_t stale = 0;
  size_t stopped = 0;
  double saved_seconds = 0;
  double saved_money = 0;
  double spent_seconds = 0;
  double spent_money = 0;
  std::optional<int64_t> number;  ///< In the lineage; nothing for a dry run.
  const RevisionMetrics* baseline = nullptr;

  bool ok() const { return counts.status == RunStatus::Done; }
};

/// Gets registered versions through the engine, which may still be under construction.
RegisteredResults registered_results(const Workspace& workspace, Engine& engine);

/// What the lineage records of a build that this command line starts now.
BuildStart build_start(const Arguments& arguments);

/// One build, wired to the terminal and the lineage.
class BuildSession {
 public:
  BuildSession(const Workspace& workspace, Spawner& spawner, const BuildOptions& options,
               const Arguments& arguments);

  /// Call it once. The reports last as long as the session.
  BuildSummary build(const Graph& graph);

  /// Of a detached build, which got it when it was submitted.
  int64_t number = 0;

  /// Call it before `build`. The baseline must last as long as the summary.
  void compare_with(const RevisionMetrics& baseline) {
    baseline_ = &baseline;
    terminal_.compare_with(baseline);
  }

  Terminal& terminal() { return terminal_; }
  Engine& engine() { return engine_; }

 private:
  const Workspace& workspace_;
  const Arguments& arguments_;
  bool dry_run_;
  const RevisionMetrics* baseline_ = nullptr;
  Terminal terminal_;
  LineageHistory history_;
  Engine engine_;
};

}  // namespace mlbuild::cli
