#pragma once

#include <optional>
#include <vector>

#include "os/process/channel.h"
#include "sandbox/namespaces.h"
#include "sandbox/sandbox_spec.h"

namespace mlbuild {

/// The files that come with a request, in this order.
/// Later requests come over the control channel, and so without it.
enum SupervisorFile : size_t {
  kInputFile,
  kOutputFile,
  kErrorFile,
  kTraceFile,
  kControlFile,
  kSupervisorFileCount
};

/// The life of a supervisor: the process that sets up one step's sandbox, starts the step, traces it, waits
/// for its background jobs, and ends all else that it left running. It ends the step too when the control
/// channel closes, so that nothing outlives a killed build. `identity` is set if it is in a new user
/// namespace.
///
/// A network namespace costs as much to make as a small step does to run. So if the step left no trace in its
/// own, the supervisor waits for another, which gets new IPC and mounts of its own.
void supervise_steps(SandboxSpec spec, std::vector<Descriptor> files,
                     const std::optional<Identity>& identity) noexcept;

}  // namespace mlbuild
