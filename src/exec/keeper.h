#pragma once

#include <optional>
#include <vector>

#include "exec/namespaces.h"
#include "exec/sandbox_spec.h"
#include "os/channel.h"

namespace mlbuild {

/// The files that come with a request, in this order.
enum KeeperFile : size_t { kControlFile, kInputFile, kOutputFile, kErrorFile, kTraceFile, kKeeperFileCount };

/// The life of a keeper: the process that sets up one step's sandbox, starts the step, traces it, and
/// ends all that it left running. It ends the step too when the control channel closes, so that nothing
/// outlives a killed build. `identity` is set if it is in a new user namespace.
void keep(const SandboxSpec& spec, std::vector<Descriptor> files,
          const std::optional<Identity>& identity) noexcept;

}  // namespace mlbuild
