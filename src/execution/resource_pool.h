#pragma once

#include "action/action.h"
#include "base/lazy.h"
#include "execution/cpu_share.h"

namespace mlbuild {

/// What a running step holds.
struct Grant {
  int cpus = 0;
  uint64_t memory = 0;
  Strings gpus;
  int auto_cpus = 0;  ///< Those of `cpus` that are reserved by `cpus = "auto"`.
};

/// Hands out what steps need to run. Not thread-safe.
class ResourcePool {
 public:
  /// CPUs, memory and GPUs. A step that wants more CPUs or memory than there are runs alone.
  ResourcePool(int cpus, const Lazy<Strings>& gpus);

  /// For machines that share out their own resources: each step takes one slot.
  explicit ResourcePool(int slots);

  /// Whether anything might fit.
  bool has_room() const { return used_.cpus < cpus_; }
  bool fits(const Action& action) const;

  /// The action must fit.
  Grant take(const Action& action);
  void give_back(const Grant& grant);

  /// For each step with `cpus = "auto"` that holds a grant: an equal part of what the other steps leave.
  CpuShare cpu_share() const;

 private:
  /// With an empty name for each GPU.
  Grant needs_of(const Action& action) const;

  int cpus_;
  Lazy<uint64_t> memory_;
  const Lazy<Strings>* gpus_ = nullptr;  ///< Null if it counts slots.
  Grant used_;
};

}  // namespace mlbuild
