#pragma once

#include <string>

#include "action/action.h"
#include "environment/host/access.h"
#include "environment/host/host_state.h"

namespace mlbuild {

/// What a step that left this trace depends on, in its present state. Where the trace is not `complete`,
/// the programs that the command names are added.
ObservedInputs discover_host_inputs(const Trace& trace, bool complete, const Action& action,
                                    const HostView& view, FileDigests& digests, Journal* portable_digests);

/// Whether its host inputs keep their exact paths, as it may reach a Python installation other than by PATH.
bool needs_exact_paths(const Action& action, const HostView& view);

/// When a host file counts as the one that a step saw.
enum class Sameness {
  Untouched,  ///< Just after the step, when an edit that was changed back may have reached it.
  Content,    ///< Long after it was killed, when the host may have been installed anew.
};

/// A host file that is no longer as the step saw it; empty if there is none. Call it after discovery:
/// together they show that the recorded states are the ones that the step used.
std::string changed_since_traced(const Trace& trace, int64_t started_ms, Sameness sameness,
                                 const HostView& view, FileDigests& digests);

}  // namespace mlbuild
