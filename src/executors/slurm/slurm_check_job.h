#pragma once

#include "base/lazy.h"
#include "executors/remote/host_check.h"
#include "executors/slurm/slurm_queue.h"
#include "executors/slurm/slurm_request.h"

namespace mlbuild {

/// The one job of a build that checks host inputs on a node. Questions and answers are appended to two files
/// that are there from the start, as NFS shows a file's new bytes at once, and a new file only late.
class SlurmCheckJob : public CheckJob {
 public:
  /// `folder` is the remote worker's.
  SlurmCheckJob(const ClusterContext& site, std::string folder, SlurmQueue& queue,
                const Lazy<SlurmPartition>& partition)
      : site_(site), folder_(std::move(folder)), queue_(queue), partition_(partition) {}
  SlurmCheckJob(const SlurmCheckJob&) = delete;
  SlurmCheckJob& operator=(const SlurmCheckJob&) = delete;
  ~SlurmCheckJob() override;

  void ask(const Strings& sets) override;
  Status poll() override;

 private:
  void submit();

  const ClusterContext& site_;
  std::string folder_;
  SlurmQueue& queue_;
  const Lazy<SlurmPartition>& partition_;
  std::string name_ = "check-" + random_name();
  std::optional<RemovalGuard> files_;
  bool is_submitted_ = false;
  size_t asked_before_ = 0;  ///< The number of questions before the last `ask`.
  size_t asked_ = 0;
};

}  // namespace mlbuild
