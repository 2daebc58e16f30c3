#pragma once

#include "environment/host/host_state.h"

namespace mlbuild {

/// How the host differs from a set of host inputs, in words; nothing if they hold. A Python package has one
/// line, however many of its files differ.
Strings host_differences(const ObservedInputs& inputs, const HostView& view, FileDigests& digests,
                         Journal* portable_digests);

}  // namespace mlbuild
