#pragma once

#include <sys/types.h>

#include <array>

#include "os/fs/descriptor.h"
#include "sandbox/sandbox_spec.h"
#include "sandbox/tracing/trace_writer.h"

namespace mlbuild {

struct StepProcess {
  pid_t id = 0;
  Descriptor listener;  ///< For its watched calls; empty if it is not watched.
};

/// Starts the step's command as a confined child of the caller, which must have no other thread. `streams`
/// are its standard input, output and error. What is looked up to start it goes to `trace`.
StepProcess start_step_process(const SandboxSpec& spec, std::array<int, 3> streams, TraceWriter& trace);

}  // namespace mlbuild
