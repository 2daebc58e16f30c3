#pragma once

#include <sys/types.h>

#include "exec/sandbox_spec.h"

namespace mlbuild {

/// Who the caller was outside a new user namespace.
struct Identity {
  uid_t user;
  gid_t group;
};

/// Keeps that identity inside it.
void map_identity(const Identity& identity);

/// Enters new mount, IPC, host name and network namespaces, and makes an empty root with its own /proc.
/// If this throws, the kernel does not allow the sandbox. The caller is the first process of a PID namespace.
void enter_namespaces(const SandboxSpec& spec);

/// Fills that root and moves into it.
void enter_root(const SandboxSpec& spec);

}  // namespace mlbuild
