#pragma once

#include "sandbox/sandbox_spec.h"

namespace mlbuild {

bool landlock_available();

/// Confines this process and its children to the spec's folders and mounts, where they are on the host.
void apply_landlock(const SandboxSpec& spec);

/// Refuses their TCP connections, but to free ports of the kind that a step takes for itself, on which
/// servers hardly listen. Landlock cannot tell addresses apart. It does nothing on a kernel before 6.7.
void deny_tcp_connections();

}  // namespace mlbuild
