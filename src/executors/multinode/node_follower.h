#pragma once

#include "worker/worker.h"

namespace mlbuild {

/// Runs a node other than 0, once the leader at the other end of `stream` says so. Says whether the leader
/// then dismissed it. `place` needs no address or port.
bool follow_leader(Job job, const NodePlace& place, const Descriptor& stream, Worker& worker);

}  // namespace mlbuild
