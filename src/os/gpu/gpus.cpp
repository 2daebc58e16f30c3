#include "os/gpu/gpus.h"

#include <algorithm>

#include "base/units.h"
#include "os/fs/files.h"
#include "os/gpu/gpu_driver.h"
#include "os/process/program.h"

namespace mlbuild {
namespace {

/// Without persistence mode, the driver sets up every GPU for each program that asks.
constexpr double kToolSeconds = 120;

Strings gpus_named_in(std::string_view list) {
  Strings gpus;
  for (const std::string_view piece : split(list, ',')) {
    // CUDA stops at the first name that is not an index or a UUID, which is how -1 means none.
    const std::string_view name = trim(piece);
    if (parse_number(name).value_or(-1) < 0 && !name.starts_with("GPU-") && !name.starts_with("MIG-")) {
      break;
    }
    if (!contains(gpus, name)) {
      gpus.emplace_back(name);
    }
  }
  return gpus;
}

Strings indices(size_t count) {
  Strings names;
  while (names.size() < count) {
    names.push_back(std::to_string(names.size()));
  }
  return names;
}

size_t count_device_files(const std::string& root) {
  return std::ranges::count_if(list_folder(root + "/dev"), [](const FolderEntry& entry) {
    return entry.name.starts_with("nvidia") && parse_number(entry.name.substr(6));
  });
}

Completion run_listing(const std::string& nvidia_smi, const Variables& variables, const std::string& root) {
  Invocation invocation{.words = {nvidia_smi, "-L"}, .timeout = kToolSeconds};
  if (const GpuDriver driver = GpuDriver::find(variables, root);
      !driver.folders.empty() && !driver.loader_finds_it) {
    invocation.variables = {"LD_LIBRARY_PATH=" + join(driver.folders, ":")};
  }
  return run_program(invocation);
}

std::string uuid_in(std::string_view line) {
  constexpr std::string_view kMark = "(UUID: ";
  const size_t mark = line.rfind(kMark);
  const std::string_view rest = mark == std::string_view::npos ? "" : line.substr(mark + kMark.size());
  return std::string(rest.substr(0, rest.find(')')));
}

/// The listing has a line for each GPU, and below it one for each of its MIG slices:
///
///     GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-5d5b...)
///       MIG 1g.5gb      Device  0: (UUID: MIG-c6d4...)
Strings gpus_listed_in(std::string_view listing) {
  Strings uuids;
  bool has_slices = false;
  for (const std::string_view line : split(listing, '\n')) {
    if (line.starts_with("GPU ")) {
      uuids.push_back(uuid_in(line));
    } else if (trim(line).starts_with("MIG ")) {
      // A GPU that has slices cannot be used whole.
      if (!uuids.empty() && !uuids.back().starts_with("MIG-")) {
        uuids.pop_back();
      }
      uuids.push_back(uuid_in(line));
      has_slices = true;
    }
  }
  // Beside a slice, CUDA gives no index to the other slices or to the whole GPUs.
  return has_slices ? uuids : indices(uuids.size());
}

}  // namespace

Gpus find_gpus(const Variables& variables, const std::string& root) {
  if (const std::optional<std::string> chosen = variables.find("CUDA_VISIBLE_DEVICES")) {
    return {gpus_named_in(*chosen), {}};
  }
  const std::string nvidia_smi = GpuDriver::find_tool("nvidia-smi", variables, root);
  if (nvidia_smi.empty()) {
    return {indices(count_device_files(root)), {}};
  }
  const Completion listing = run_listing(nvidia_smi, variables, root);
  Gpus gpus{gpus_listed_in(listing.out), {}};
  if (gpus.names.empty() && count_device_files(root) > 0) {
    gpus.trouble = "nvidia-smi lists no GPU: " + replace_all(listing.error_output(2), "\n        ", "; ");
  }
  return gpus;
}

Strings gpu_identities(const Strings& names, const Variables& variables, const std::string& root) {
  const std::string nvidia_smi = GpuDriver::find_tool("nvidia-smi", variables, root);
  const std::string listing = nvidia_smi.empty() ? "" : run_listing(nvidia_smi, variables, root).out;
  Strings identities;
  for (const std::string& name : names) {
    std::string identity = name;
    for (const std::string_view line : split(listing, '\n')) {
      // CUDA takes the start of a UUID for the whole.
      const std::string uuid = uuid_in(line);
      if (!uuid.empty() && !contains(identities, uuid) &&
          (line.starts_with("GPU " + name + ":") || uuid.starts_with(name))) {
        identity = uuid;
      }
    }
    identities.push_back(identity);
  }
  return identities;
}

Strings gpu_devices() {
  Strings devices{"/dev/dri", "/dev/kfd", "/dev/dxg"};
  for (const FolderEntry& entry : list_folder("/dev")) {
    if (entry.name.starts_with("nvidia")) {
      devices.push_back("/dev/" + entry.name);
    }
  }
  return devices;
}

std::string make_gpu_devices(const Variables& variables, const std::string& root) {
  const auto has = [&](const std::string& device) { return status_of(root + "/dev/" + device).exists(); };
  if (has("dxg") || (has("nvidia-uvm") && count_device_files(root) > 0)) {
    return {};
  }
  // Listing the GPUs makes the device files of each, and of its slices.
  if (const std::string tool = GpuDriver::find_tool("nvidia-smi", variables, root); !tool.empty()) {
    run_listing(tool, variables, root);
  }
  if (const std::string tool = GpuDriver::find_tool("nvidia-modprobe", variables, root); !tool.empty()) {
    run_program({.words = {tool, "-u", "-c=0"}, .timeout = kToolSeconds});
  }
  if (has("nvidiactl") && !has("nvidia-uvm")) {
    return "CUDA needs /dev/nvidia-uvm, which mlbuild could not make; run `nvidia-modprobe -u -c=0` as root, "
           "or give the container that device";
  }
  return {};
}

}  // namespace mlbuild
