#pragma once

#include <vector>

#include "executors/multinode/node_logs.h"
#include "worker/worker.h"

namespace mlbuild {

struct LedAttempt {
  Outcome outcome;
  int lost = 0;  ///< A node that vanished without an outcome; 0 for none.
};

/// Runs node 0, and has the followers run the others. `followers` has the stream of node 1 first. The first
/// failure stops them all, and is the step's. Throws only SourceChanged.
LedAttempt lead_nodes(Job job, const NodePlace& place, const std::vector<Descriptor>& followers,
                      NodeLogs& logs, JobListener& listener, Worker& worker);

}  // namespace mlbuild
