#include "execution/gpu_lease.h"

#include "base/digest.h"
#include "execution/machine_queue.h"
#include "os/process/interrupt.h"

namespace mlbuild {

GpuLease::GpuLease(size_t count, const Strings& visible, const Strings& identities,
                   const Variables& variables, const std::function<void()>& on_wait) {
  constexpr double kRetrySeconds = 0.1;
  const std::string file = machine_folder(variables) + "/gpus.lock";
  bool has_waited = false;
  // Whoever waits holds this, so that steps which want one GPU cannot keep passing a step that wants several.
  const uint64_t turn = Digest::of("turn " + join(identities, " ")).low;
  std::optional<FileLock> turnstile;
  for (int attempt = 0;; ++attempt) {
    if (!turnstile) {
      turnstile = FileLock::try_acquire(file, turn);
    }
    for (size_t i = 0; turnstile && i < visible.size() && names_.size() < count; ++i) {
      if (std::optional<FileLock> lock = FileLock::try_acquire(file, Digest::of(identities[i]).low)) {
        locks_.push_back(std::move(*lock));
        names_.push_back(visible[i]);
      }
    }
    if (names_.size() == count) {
      return;
    }
    // Two steps that each kept a part could wait for each other.
    locks_.clear();
    names_.clear();
    if ((turnstile || attempt > 0) && !std::exchange(has_waited, true)) {
      on_wait();
    }
    interruptible_sleep(kRetrySeconds);
  }
}

}  // namespace mlbuild
