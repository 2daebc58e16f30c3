#pragma once

#include <mutex>
#include <thread>

#include "executors/kubernetes/pod_protocol.h"
#include "store/shared/cache_messages.h"

namespace mlbuild {

/// Keeps a step's checkpoint in the shared cache, as a pod's disk goes with the pod.
class PodCheckpoint {
 public:
  /// Puts what an earlier pod saved where the worker will find it, and from then on uploads it as it changes.
  /// A rebuild takes only what a pod of its own Job saved.
  PodCheckpoint(Job job, const PodConfig& config, const std::string& pod, CacheBackend& remote,
                CacheMessages& messages, Store& store, Notice notice);

  /// This pod, and those that it resumes.
  const Strings& writers() const { return writers_; }
  bool is_resumed() const { return writers_.size() > 1; }

  /// Call it once the step has ended.
  void stop() { uploader_ = {}; }

  /// Call it once more after a failure or an interrupt.
  void upload_if_changed();

  /// A node that died without notice may have taken a shard with it. This then goes back to the last upload.
  void roll_back_if_incomplete();

  /// After a success whose outputs are safe. It keeps only what a longer training can start from.
  void retire();

 private:
  void download();
  bool restore();
  void restore_seed();
  void send_seed(RunRecord record);

  const Job job_;
  const PodConfig& config_;
  CacheBackend& remote_;
  CacheMessages& messages_;
  Store& store_;
  Notice notice_;
  std::string folder_;
  Strings writers_;
  std::mutex mutex_;
  Digest uploaded_;
  std::jthread uploader_;
};

}  // namespace mlbuild
