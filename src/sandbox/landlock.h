#pragma once

#include "sandbox/sandbox_spec.h"

namespace mlbuild {

bool landlock_available();

/// Confines this process and its children to the spec's folders and mounts, where they are on the host.
void apply_landlock(const SandboxSpec& spec);

/// Refuses all their TCP connections, on kernels that can.
void deny_tcp_connections();

}  // namespace mlbuild
