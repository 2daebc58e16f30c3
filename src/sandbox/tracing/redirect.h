#pragma once

#include <optional>

#include "sandbox/kernel.h"
#include "sandbox/tracing/watch_filter.h"

namespace mlbuild {

/// Makes a waiting call that reads a path act on `original` instead. Gives what the call is to return, with
/// errors as negative numbers; or nothing if the kernel cannot do that, or the call does not need it.
std::optional<int64_t> redirect_call(const Descriptor& listener, const kernel::Notification& notification,
                                     const WatchedCall& call, uint64_t open_flags,
                                     const Descriptor& original);

}  // namespace mlbuild
