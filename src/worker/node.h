#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "base/error.h"
#include "sandbox/spawner.h"

namespace mlbuild {

struct Outcome;

/// Where a node stands among those of its step.
struct NodePlace {
  int rank = 0;
  std::string address;  ///< Of node 0.
  int port = 0;         ///< That is free there.
  Peers peers = Peers::Elsewhere;
  const Loopback* loopback = nullptr;
};

/// One of the nodes of a step that has several. The worker calls it on the thread that runs the step.
class StepNode {
 public:
  virtual ~StepNode() = default;

  NodePlace place;
  std::string checkpoint;  ///< On a node other than 0, a folder with its copy, as `kept/checkpoint`.
  std::atomic<bool> is_preempted =
      false;  ///< Whether the cluster is taking a node away, so the step may save.

  /// The step is about to start from the checkpoint in this `kept` folder; empty if it has none.
  virtual void begin(const std::string& /*kept*/) {}
  /// Whether another node has failed or is gone.
  virtual bool must_stop() = 0;
  /// On node 0, this waits for the others.
  virtual void exited(bool failed) = 0;

  /// On node 0, adds what the others used to the outcome. Gives the error of the one that
  /// failed first, unless that was this one.
  virtual std::optional<Error> gather(Outcome& /*outcome*/) { return std::nullopt; }
};

}  // namespace mlbuild
