#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/text.h"
#include "os/libraries/shared_library.h"
#include "os/process/variables.h"

namespace mlbuild {

/// Each is absent if the driver does not tell it, as for the load of a MIG slice.
struct GpuUse {
  std::optional<double> percent;  ///< The part of the time in which a kernel ran, as a mean over the GPUs.
  std::optional<double> memory;   ///< In bytes, on all of them.
};

/// Asks the driver's management library, NVML, how busy some GPUs are. Without it, nothing is known.
class GpuMeter {
 public:
  /// `gpus` are indices or UUIDs. The driver may take seconds to start.
  GpuMeter(const Strings& gpus, const Variables& variables);

  GpuUse measure() const;

 private:
  std::optional<SharedLibrary> library_;
  std::vector<void*> devices_;
};

}  // namespace mlbuild
