#include "worker/gpu_spec.h"

#include "base/path.h"
#include "os/fs/files.h"
#include "os/gpu/gpus.h"
#include "worker/step_spec.h"

// Only the driver's own files are put on the library path. Other libraries in their folder would make a
// result depend on the caller's LD_LIBRARY_PATH, which is not in the key. The first two functions return the
// folder in which the step finds them.
namespace mlbuild {
namespace {

std::string mount_in_image(const GpuDriver& driver, SandboxSpec& spec) {
  constexpr std::string_view kPlace = "/run/mlbuild/gpu";
  for (const auto& [name, path] : driver.files) {
    spec.mounts.push_back({path, join_path(kPlace, name), false});
  }
  if (!driver.wsl_folder.empty()) {
    spec.mounts.push_back({driver.wsl_folder, driver.wsl_folder, false});
  }
  return std::string(kPlace);
}

/// A link is watched to its end, so a file that the step loads through one is a host input as any other.
std::string link_to_host(const GpuDriver& driver, const HostView& view, const std::string& folder,
                         SandboxSpec& spec) {
  make_folders(join_path(folder, "gpu"));
  for (const auto& [name, path] : driver.files) {
    const std::string real = real_path(path);
    make_link(real, join_path(folder, "gpu/" + name));
    if (!view.shows(real)) {
      spec.mounts.push_back({real, real, false});
    }
  }
  return join_path(folder_seen_by_step(folder, spec.isolation), "gpu");
}

}  // namespace

void pass_gpus(const GpuDriver& driver, const HostView& view, const std::string& folder, SandboxSpec& spec,
               StepVariables& variables) {
  spec.devices = gpu_devices();
  if (driver.files.empty() || (driver.loader_finds_it && spec.image.empty())) {
    return;
  }
  const std::string place =
      spec.image.empty() ? link_to_host(driver, view, folder, spec) : mount_in_image(driver, spec);
  extend_search_path("LD_LIBRARY_PATH", place, spec, variables);
  extend_search_path("PATH", place, spec, variables);
}

}  // namespace mlbuild
