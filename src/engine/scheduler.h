#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "engine/resource_pool.h"
#include "engine/sweep.h"
#include "engine/target_builder.h"

namespace mlbuild {

/// Builds a graph. Each target goes from waiting to ready, is checked, and if stale waits for resources
/// and runs. Threads are made as work needs them.
class Scheduler : private TrialRunner {
 public:
  /// Throws, before anything runs, if a target asks for what this machine cannot give.
  Scheduler(BuildContext& context, const Graph& graph);

  /// Returns a report for each of the graph's targets, in order, and then for each trial of a sweep.
  std::vector<const TargetReport*> build();

  /// The action of a target whose dependencies `build` has built.
  Action describe(const Target& target) { return builder_.describer().describe(target, true); }

 private:
  struct Node {
    TargetReport* report = nullptr;
    std::vector<Node*> dependents;
    size_t waiting_for = 0;
    bool forced = false;
    bool done = false;
    const TargetReport* blocker = nullptr;  ///< A dependency that cannot be used.
    size_t order = 0;
    double chain_seconds = 0;  ///< How long it and what must follow it took last time.
    std::unique_ptr<Action> action;
  };

  struct LongestChainFirst {
    bool operator()(const Node* a, const Node* b) const {
      return std::pair(-a->chain_seconds, a->order) < std::pair(-b->chain_seconds, b->order);
    }
  };

  struct Trial {
    Target target;
    TargetReport report;
  };

  using Lock = std::unique_lock<std::mutex>;

  void work();
  Node* next_to_run() const;
  bool can_check() const;
  void call_for_help();
  void check(Node& node, Lock& lock);
  void examine(Node& node);
  void run(Node& node, Lock& lock);
  void sweep(Node& node, Lock& lock);
  void queue_to_run(Node& node);
  void weigh_chains();
  void announce(Node& node);
  void finish(Node& node);
  void drop_old_members();
  bool stopping() const;

  std::vector<const TargetReport*> run_trials(std::vector<TrialRequest> trials, bool forced) override;

  BuildContext& context_;
  const Graph& graph_;
  std::vector<TargetReport> reports_;
  TargetBuilder builder_;

  std::mutex mutex_;
  std::condition_variable work_appeared_;
  std::condition_variable trial_finished_;
  std::deque<Node> nodes_;
  std::deque<Trial> trials_;
  std::vector<Node*> ready_;
  std::set<Node*, LongestChainFirst> runnable_;
  double runnable_since_ = 0;
  bool weighed_ = false;
  ResourcePool pool_;
  size_t unfinished_ = 0;
  size_t checking_ = 0;
  size_t idle_ = 0;
  std::atomic<bool> failed_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace mlbuild
