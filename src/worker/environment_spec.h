#pragma once

#include <string>

#include "environment/declared/installed_environment.h"
#include "sandbox/sandbox_spec.h"

namespace mlbuild {

using StepVariables = Variables::Map;

/// Gives the step those of the named variables that the caller has.
void pass_variables(const Strings& names, const Variables& callers, StepVariables& variables);

/// Makes a sandbox run its command in a declared environment.
void enter_environment(const InstalledEnvironment& environment, SandboxSpec& spec, StepVariables& variables);

/// Adds a folder to the end of a variable such as PATH, after the environment's own scripts have had their
/// say.
void extend_search_path(const std::string& name, const std::string& folder, SandboxSpec& spec,
                        StepVariables& variables);

/// Lets a sandbox use the network as the caller does: with the same proxies, resolver and certificates.
void pass_network_settings(const HostView& view, const Variables& callers, SandboxSpec& spec,
                           StepVariables& variables);

}  // namespace mlbuild
