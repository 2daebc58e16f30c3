#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "cli/queue/submission.h"
#include "os/process/channel.h"

namespace mlbuild::cli {

/// Where a detached build prints.
std::string build_log_path(const Workspace& workspace, int64_t build);

/// Starts a lost build again, behind those that wait. Says whether it could, and if not has said why, or
/// throws. It adds to `notes` what the user should know.
bool resume_build(const Workspace& workspace, int64_t build, Strings& notes);

/// A detached build goes through the build command twice. The caller's process loads the graph, so its errors
/// reach the caller, and submits it. A second process, forked while it was still small, waits for its turn
/// and then loads the same graph from the frozen reads, and builds it.
class Detachment {
 public:
  using Build = std::function<int(const Arguments&, const Detachment&)>;

  /// Calls `build` in both processes, or just calls it if there is no --detach. Call it while there is one
  /// thread.
  static int run(const Arguments& arguments, const Build& build);

  /// For `Workspace::find`.
  std::shared_ptr<FrozenReads> frozen;
  int64_t number = 0;         ///< Of the build, in the second process.
  bool queues_steps = false;  ///< For its BuildOptions.

  bool is_submitting() const { return frozen && number == 0; }

  /// Freezes the build, puts it in the queue, and prints its number. Returns the exit status.
  int submit(const Arguments& arguments, const Workspace& workspace, const Graph& graph, Engine& engine,
             const BuildOptions& options) const;

 private:
  static int wait_and_build(Channel caller, const Arguments& arguments, const Build& build);

  Channel waiter_;
};

}  // namespace mlbuild::cli
