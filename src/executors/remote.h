#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "base/lazy.h"
#include "environment/host.h"
#include "executors/cluster.h"

namespace mlbuild {

/// Runs steps on other machines. It only submits, polls, streams and cancels: the remote side is this same
/// program. Nothing is reached before it is needed. Thread-safe.
class RemoteExecutor {
 public:
  RemoteExecutor(const ClusterSite& site, Store& store);

  const ExecutorSettings& settings() const { return settings_; }
  const Cluster& cluster() const { return *cluster_; }
  const RemoteCapacity& facts() const { return facts_.get(); }

  /// Compares a stored set of host inputs with the remote side, once in a build.
  Host::Verdict judge(const Digest& set);

  /// Whether its last job ran where what a step uses cannot be watched.
  bool is_unwatched() const;

  /// Picks up the action's job if an earlier build left one. `on_running` is told when it leaves the queue.
  Attempt run(const Job& job, const Bundle& bundle, const std::function<void()>& on_running);

  /// Stops a job that an earlier build left.
  void cancel(const ActionKey& key);

 private:
  class Follower;

  std::string job_name(const ActionKey& key) const;
  std::string unwatched_file() const { return folder_ + "/unwatched"; }
  void note_watching(bool observed) const;

  ExecutorSettings settings_;
  std::string folder_;  ///< Its own in this checkout.
  Store& store_;
  std::unique_ptr<Cluster> cluster_;
  Lazy<RemoteCapacity> facts_;
  std::mutex mutex_;
  std::unordered_map<Digest, Strings> differences_;
};

}  // namespace mlbuild
