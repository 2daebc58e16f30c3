#pragma once

#include <string>

#include "os/gpu/gpu_driver.h"
#include "worker/environment_spec.h"

namespace mlbuild {

/// Gives a sandbox the GPUs' devices, and the driver's files if its programs would not find them. Those go
/// behind the step's own search paths, so call it when they are complete. `folder` is the step's.
void pass_gpus(const GpuDriver& driver, const HostView& view, const std::string& folder, SandboxSpec& spec,
               StepVariables& variables);

}  // namespace mlbuild
