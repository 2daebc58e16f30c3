#pragma once

#include <functional>
#include <string>
#include <vector>

#include "worker/worker.h"

// Brings the nodes of a step together.
namespace mlbuild {

/// Runs all of them on this machine, in sandboxes that share a loopback. Throws only SourceChanged.
Outcome run_nodes_here(const Job& job, JobListener& listener, Worker& worker);

/// Node 0 of a step on a cluster, to which the others connect.
class NodeGathering {
 public:
  /// Port 0 is any. `before_restart` is set where the cluster starts a node anew that it has taken away. The
  /// step then starts again.
  NodeGathering(int port, std::string token, std::function<void()> before_restart = {});

  int port() const;

  /// `while_waiting` is called until all are there, and may throw.
  Outcome run(Job job, JobListener& listener, Worker& worker, const std::function<void()>& while_waiting);

  /// A node that vanished from the last run; 0 for none.
  int lost() const { return lost_; }

  /// Tells the others that the step is over.
  void dismiss();

 private:
  void await_followers(int nodes, const std::function<void()>& while_waiting);

  Descriptor listening_;
  std::string token_;
  std::function<void()> before_restart_;
  int lost_ = 0;
  std::vector<Descriptor> followers_;
};

struct LeaderAddress {
  std::string host;
  int port = 0;
  std::string token;
};

/// Connects to node 0, and runs this node if that says so. Says whether the step is over.
bool join_nodes(const Job& job, int rank, const LeaderAddress& leader, Worker& worker);

}  // namespace mlbuild
