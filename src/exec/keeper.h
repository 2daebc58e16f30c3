#pragma once

#include <optional>
#include <vector>

#include "exec/namespaces.h"
#include "exec/sandbox_spec.h"
#include "os/channel.h"

namespace mlbuild {

/// The files that come with a request, in this order.
/// Later requests come over the control channel, and so without it.
enum KeeperFile : size_t { kInputFile, kOutputFile, kErrorFile, kTraceFile, kControlFile, kKeeperFileCount };

/// The life of a keeper: the process that sets up one step's sandbox, starts the step, traces it, and
/// ends all that it left running. It ends the step too when the control channel closes, so that nothing
/// outlives a killed build. `identity` is set if it is in a new user namespace.
///
/// A network namespace costs as much to make as a small step does to run. So if the step left no trace in its
/// own, the keeper waits for another, which gets new mounts and IPC.
void keep(SandboxSpec spec, std::vector<Descriptor> files, const std::optional<Identity>& identity) noexcept;

}  // namespace mlbuild
