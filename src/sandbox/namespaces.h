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

/// Enters a new network that has only a loopback, and says whether it could. Many clusters allow all other
/// namespaces, and set user.max_net_namespaces to 0.
bool enter_own_network();

/// A step's root that can serve the next step too, with that one's folder and /tmp.
struct LastingRoot {
  std::string shown;  ///< All else that it has.
  std::string step_folder;
  Descriptor mounts;
  Descriptor host;  ///< The root that it covers.
  FileStatus shared_memory;
};

struct LastingNamespaces {
  Descriptor host_mounts;  ///< A mount namespace that has the host's.
  bool has_network = false;
  std::optional<LastingRoot> root;
};

// If either of these throws, the kernel does not allow the sandbox. The caller is the first process of a PID
// namespace.

/// Enters the namespaces that may serve one step after another. `identity` is set in a new user namespace.
LastingNamespaces enter_lasting_namespaces(const SandboxSpec& spec, const std::optional<Identity>& identity);
/// Enters new mount and IPC namespaces, and makes an empty root with its own /proc.
void enter_step_namespaces(const SandboxSpec& spec);

/// The kernel is too old for an overlay, or the filesystems do not suit one.
class OverlayDenied : public Error {
 public:
  explicit OverlayDenied(const std::string& folder) : Error(system_failure("mount an overlay on", folder)) {}
};

/// Fills that root and moves into it. Throws OverlayDenied.
void enter_root(const SandboxSpec& spec, LastingNamespaces& lasting);

/// Does the work of the last two with an earlier step's root, if that suits.
bool enter_lasting_root(const SandboxSpec& spec, LastingNamespaces& lasting);

/// Goes back to the host's mounts, and says whether it could.
bool leave_root(LastingNamespaces& lasting);

}  // namespace mlbuild
