#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "os/fs/descriptor.h"
#include "sandbox/sandbox_spec.h"

namespace mlbuild {

/// Who the caller was outside a new user namespace.
struct Identity {
  uid_t user;
  gid_t group;
};

/// Keeps that identity inside it.
void map_identity(const Identity& identity);

/// Enters a new network that has only a loopback.
void enter_own_network();

// If either of these throws, the kernel does not allow the sandbox. The caller is the first process of a PID
// namespace.

/// Enters the namespaces that may serve one step after another. Returns that of the mounts, which has the
/// host's. `identity` is set in a new user namespace.
Descriptor enter_lasting_namespaces(const SandboxSpec& spec, const std::optional<Identity>& identity);
/// Enters new mount and IPC namespaces, and makes an empty root with its own /proc.
void enter_step_namespaces(const SandboxSpec& spec);

/// The kernel is too old for an overlay, or the filesystems do not suit one.
class OverlayDenied : public Error {
 public:
  explicit OverlayDenied(const std::string& folder) : Error(system_failure("mount an overlay on", folder)) {}
};

/// Fills that root and moves into it. Throws OverlayDenied.
void enter_root(const SandboxSpec& spec);

/// Drops that root, and says whether it could.
bool leave_root(const Descriptor& host_mounts);

}  // namespace mlbuild
