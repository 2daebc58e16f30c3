#pragma once

#include <optional>
#include <vector>

#include "cli/command.h"
#include "cli/lineage_history.h"
#include "cli/terminal.h"
#include "engine/scheduler.h"

namespace mlbuild::cli {

struct BuildSummary {
  std::vector<const TargetReport*> reports;
  BuildEnd counts;
  size_t stale = 0;
  double saved_seconds = 0;
  std::optional<int64_t> number;  ///< In the lineage; nothing for a dry run.

  bool ok() const { return counts.status == "done"; }
};

/// One build, wired to the terminal and the lineage.
class BuildSession {
 public:
  BuildSession(const Workspace& workspace, const Graph& graph, Spawner& spawner, const BuildOptions& options,
               const Arguments& arguments);

  /// The reports last as long as the session.
  BuildSummary build();

  Terminal& terminal() { return terminal_; }
  BuildContext& context() { return context_; }
  Scheduler& scheduler() { return scheduler_; }

 private:
  Terminal terminal_;
  LineageHistory history_;
  BuildContext context_;
  Scheduler scheduler_;
};

}  // namespace mlbuild::cli
