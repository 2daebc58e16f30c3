#pragma once

#include "executors/remote/cluster.h"
#include "worker/step_log.h"

namespace mlbuild {

/// One job of a remote executor, as the build sees it.
class RemoteJob {
 public:
  /// Waits for a host with a free slot. `name` is the same in every build of this checkout.
  RemoteJob(const Job& job, JobListener& listener, Cluster& cluster, Store& store, const std::string& name,
            std::string executor);

  /// Submits it, or picks up the job that an earlier build left. Says whether it did the latter.
  bool start(const Submission& submission);

  /// Streams its log and progress until it ends. An interrupt cancels it.
  Outcome follow();

  /// Keeps what it read under `may_read`. What has been edited since comes from the remote side.
  void fetch_sources(Outcome& outcome);

  /// Brings the files that it wrote into the store.
  void fetch_files(Outcome& outcome);

  /// Returns what makes the remote side forget it.
  std::function<void()> releaser() const;

 private:
  void tell(const std::string& text);
  bool is_there();
  void restart_or_fail(const QueueState& queue_state, const std::string& launcher_output);
  JobEnd await_end();

  const Job& job_;
  JobListener& listener_;
  Cluster& cluster_;
  Store& store_;
  std::string executor_;
  std::shared_ptr<ClusterJob> remote_;
  std::string told_;
  StepLog log_{job_.log_path};
  StepTimes times_;
  Content leftovers_;
};

}  // namespace mlbuild
