#pragma once

#include <optional>
#include <set>

#include "base/lazy.h"
#include "worker/job.h"

namespace mlbuild {

/// What a running step holds.
struct Grant {
  int cpus = 0;
  uint64_t memory = 0;
  Strings gpus;
  const RemoteExecutor* executor = nullptr;  ///< If it holds a slot there instead.
};

/// Hands out CPUs, memory and GPUs. A step that wants more CPUs or memory than there are runs alone.
/// Not thread-safe.
class ResourcePool {
 public:
  ResourcePool(int cpus, const Lazy<Strings>& gpus, bool has_executors);

  /// Whether anything might fit.
  bool has_room() const { return used_cpus_ < cpus_ || has_executors_; }
  bool fits(const Action& action) const;

  /// The action must fit.
  Grant take(const Action& action);
  void give_back(const Grant& grant);

 private:
  uint64_t memory_for(const Action& action) const;

  int cpus_;
  Lazy<uint64_t> memory_;
  const Lazy<Strings>& gpus_;
  bool has_executors_;
  std::multiset<const RemoteExecutor*> used_slots_;
  int used_cpus_ = 0;
  uint64_t used_memory_ = 0;
  Strings used_gpus_;
};

}  // namespace mlbuild
