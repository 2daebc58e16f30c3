#pragma once

#include "worker/environment_spec.h"
#include "worker/step_spec.h"

namespace mlbuild {

/// Shows an observed step what its caller would see: the rest of the workspace, the folders above that, the
/// home folder and the rest of the machine. Call it once the spec has all its mounts and variables.
void add_mirrors(const Attempt& attempt, const std::string& folder, const SandboxSite& site,
                 SandboxSpec& spec, StepVariables& variables);

}  // namespace mlbuild
