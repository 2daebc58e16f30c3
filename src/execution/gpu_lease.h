#pragma once

#include <functional>

#include "os/fs/lock.h"
#include "os/gpu/gpus.h"

namespace mlbuild {

/// GPUs that no other step of this user's has, in any build, until this object or its process ends.
class GpuLease {
 public:
  GpuLease() = default;

  /// Waits for `count` of the visible GPUs, and calls `on_wait` once if it has to. Throws at an interrupt.
  /// `identities` has one for each of `visible`.
  GpuLease(size_t count, const Strings& visible, const Strings& identities, const Variables& variables,
           const std::function<void()>& on_wait);

  /// As CUDA_VISIBLE_DEVICES takes them.
  const Strings& names() const { return names_; }

 private:
  Strings names_;
  std::vector<FileLock> locks_;
};

}  // namespace mlbuild
