#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "engine/expansion.h"
#include "engine/matrix_means.h"
#include "engine/target_builder.h"

namespace mlbuild {

/// Builds a graph. Each target goes from waiting to ready, is checked, and if stale waits for resources
/// and runs. One that expands goes back to waiting for each batch of its children. Threads are made as work
/// needs them.
class Scheduler {
 public:
  Scheduler(const Graph& graph, TargetBuilder& builder);

  /// Returns a report for each of the graph's targets, in order, and then for each child of one.
  /// `finished` has the reports, by label, of the steps that an earlier pass of this build has run.
  std::vector<const TargetReport*> build(std::map<std::string, const TargetReport*> finished);

  /// The reports of the graph's own targets.
  std::span<const TargetReport> reports() const { return reports_; }

 private:
  struct Node {
    TargetReport* report = nullptr;
    std::vector<Node*> dependents;
    size_t waiting_for = 0;
    bool forced = false;
    bool requested = false;
    bool done = false;
    bool may_run = false;                   ///< It, or something before it, is stale.
    const TargetReport* blocker = nullptr;  ///< A dependency that cannot be used.
    size_t order = 0;
    double chain_seconds = 0;  ///< How long it and what must follow it took last time.
    std::unique_ptr<PendingJob> pending;
    std::unique_ptr<Expansion> expansion;
    Expansion* parent = nullptr;
    size_t place_in_batch = 0;
    std::vector<const TargetReport*> batch;  ///< The children that it waits for.
  };

  struct LongestChainFirst {
    bool operator()(const Node* a, const Node* b) const {
      return std::pair(-a->chain_seconds, a->order) < std::pair(-b->chain_seconds, b->order);
    }
  };

  struct AddedTarget {
    Target target;
    TargetReport report;
  };

  using Lock = std::unique_lock<std::mutex>;

  void work();
  Node* next_to_run() const;
  bool can_check() const;
  void wake_another_thread();
  void check(Node& node, Lock& lock);
  void examine(Node& node);
  void keep_sources_from(Node& stale);
  CpuShare cpu_share_in(ResourcePool& pool) const;
  void run(Node& node, Lock& lock);
  void expand(Node& node, Lock& lock);
  void add_children(Node& parent, std::vector<Child> children);
  Task task_of(const Node& node) const;
  void queue_to_run(Node& node);
  void weigh_chains();
  void announce(Node& node);
  void finish(Node& node);
  bool stopping() const;

  const BuildContext& context_;
  TargetBuilder& builder_;
  std::vector<TargetReport> reports_;
  MatrixGates matrix_gates_;
  std::map<std::string, const TargetReport*> finished_;

  std::mutex mutex_;
  std::condition_variable work_appeared_;
  std::deque<Node> nodes_;
  std::deque<AddedTarget> added_;
  std::vector<Node*> ready_;
  std::set<Node*, LongestChainFirst> runnable_;
  double runnable_since_ = 0;
  bool weighed_ = false;
  size_t unfinished_ = 0;
  size_t checking_ = 0;
  size_t idle_ = 0;
  std::atomic<bool> failed_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace mlbuild
