#pragma once

#include <list>
#include <optional>
#include <vector>

#include "cli/command.h"
#include "cli/lineage_history.h"
#include "cli/terminal.h"
#include "engine/scheduler.h"

namespace mlbuild::cli {

/// In a larger graph, a line for each cached target would bury the others.
constexpr size_t kMostListed = 200;

/// The targets of a request that were left out of its graph.
struct UnchangedTargets {
  std::vector<ActionKey> keys;
  size_t also_in_graph = 0;  ///< How many of them it has all the same, since others need them.
  double seconds = 0;
};

struct BuildSummary {
  std::vector<const TargetReport*> reports;
  BuildEnd counts;
  size_t stale = 0;
  double saved_seconds = 0;
  double saved_money = 0;
  double spent_seconds = 0;
  double spent_money = 0;
  std::optional<int64_t> number;  ///< In the lineage; nothing for a dry run.

  bool ok() const { return counts.status == "done"; }
};

/// One build, wired to the terminal and the lineage.
class BuildSession {
 public:
  BuildSession(const Workspace& workspace, Spawner& spawner, const BuildOptions& options,
               const Arguments& arguments);

  /// Call it once. `unchanged` are further targets, known to be cached. The reports last as long as the
  /// session.
  BuildSummary build(const Graph& graph, const UnchangedTargets& unchanged = {});

  /// If set, it is told the build's number before anything runs.
  std::function<void(int64_t)> on_numbered;

  Terminal& terminal() { return terminal_; }
  BuildContext& context() { return context_; }
  Scheduler& scheduler() { return passes_.back(); }

 private:
  std::vector<const TargetReport*> run_passes(const Graph& graph);

  const Arguments& arguments_;
  Terminal terminal_;
  LineageHistory history_;
  BuildContext context_;
  std::list<Scheduler> passes_;
};

}  // namespace mlbuild::cli
