#include "os/gpu/gpu_meter.h"

#include "base/error.h"
#include "base/units.h"
#include "os/gpu/gpu_driver.h"

namespace mlbuild {
namespace {

// As nvml.h has them. Each function returns 0 for success.
struct NvmlUtilization {
  unsigned gpu;
  unsigned memory;
};

struct NvmlMemory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

template <class... Arguments>
bool call_nvml(const SharedLibrary& library, const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(library.find(name))(arguments...) == 0;
}

}  // namespace

GpuMeter::GpuMeter(const Strings& gpus, const Variables& variables) {
  constexpr const char* kLibrary = "libnvidia-ml.so.1";
  try {
    const GpuDriver driver = GpuDriver::find(variables);
    library_.emplace(driver.files.contains(kLibrary) ? driver.files.at(kLibrary).c_str() : kLibrary);
    if (!call_nvml(*library_, "nvmlInit_v2")) {
      return;
    }
    for (const std::string& name : gpus) {
      void* device = nullptr;
      const std::optional<double> index = parse_number(name);
      if (index
              ? call_nvml(*library_, "nvmlDeviceGetHandleByIndex_v2", static_cast<unsigned>(*index), &device)
              : call_nvml(*library_, "nvmlDeviceGetHandleByUUID", name.c_str(), &device)) {
        devices_.push_back(device);
      }
    }
  } catch (const Error&) {
    devices_.clear();
  }
}

GpuUse GpuMeter::measure() const {
  GpuUse use;
  for (void* device : devices_) {
    if (NvmlUtilization load{}; call_nvml(*library_, "nvmlDeviceGetUtilizationRates", device, &load)) {
      use.percent = use.percent.value_or(0) + load.gpu / static_cast<double>(devices_.size());
    }
    if (NvmlMemory memory{}; call_nvml(*library_, "nvmlDeviceGetMemoryInfo", device, &memory)) {
      use.memory = use.memory.value_or(0) + static_cast<double>(memory.used);
    }
  }
  return use;
}

}  // namespace mlbuild
