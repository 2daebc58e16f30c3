#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "store/shared/shared_cache.h"
#include "workspace/workspace.h"

namespace mlbuild::team {

/// Appends the runs and annotations that wait in the lineage to the team's list, and returns how many runs
/// those were. Trouble is thrown, and then they go on waiting.
size_t send_waiting(const Workspace& workspace, Store& store, SharedCache& shared);

/// Does that for a build, every few seconds and at its end. Trouble is told once, as the shared cache's is.
class Sender {
 public:
  Sender(const Workspace& workspace, Store& store, SharedCache& shared);
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  ~Sender() { stop(); }

  /// Call it once the lineage has all of the build's runs.
  void finish();

 private:
  void stop();

  std::function<void()> send_;
  std::mutex mutex_;
  std::condition_variable stopped_;
  bool is_stopped_ = false;
  std::thread thread_;
};

}  // namespace mlbuild::team
