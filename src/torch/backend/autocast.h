#pragma once

#include <ATen/autocast_mode.h>
#include <torch/version.h>

namespace mlbuild::trainer {

/// While it lives, the operations that tolerate it compute in bfloat16; or, if it is not `enabled`, none do.
class Autocast {
 public:
  Autocast(at::Device device, bool enabled) : device_(device), was_enabled_(exchange(enabled)) {}
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast() {
    exchange(was_enabled_);
    // The cache holds converted weights, which the next update makes stale.
    at::autocast::clear_cache();
  }

 private:
  bool exchange(bool enabled) const {
#if TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 204
    const bool before = at::autocast::is_autocast_enabled(device_.type());
    at::autocast::set_autocast_dtype(device_.type(), at::kBFloat16);
    at::autocast::set_autocast_enabled(device_.type(), enabled);
#else
    const bool before = device_.is_cuda() ? at::autocast::is_enabled() : at::autocast::is_cpu_enabled();
    if (device_.is_cuda()) {
      at::autocast::set_autocast_gpu_dtype(at::kBFloat16);
      at::autocast::set_enabled(enabled);
    } else {
      at::autocast::set_cpu_enabled(enabled);
    }
#endif
    return before;
  }

  at::Device device_;
  bool was_enabled_;
};

}  // namespace mlbuild::trainer
