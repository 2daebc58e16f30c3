#pragma once

#include "executors/remote/host_check.h"
#include "executors/slurm/slurm_queue.h"

namespace mlbuild {

/// The one job of a build that checks host inputs on a node. Questions and answers are appended to two files
/// that are there from the start, as NFS shows a file's new bytes at once, and a new file only late.
class SlurmCheckJob : public CheckJob {
 public:
  SlurmCheckJob(const ClusterContext& site, SlurmQueue& queue) : site_(site), queue_(queue) {}
  SlurmCheckJob(const SlurmCheckJob&) = delete;
  SlurmCheckJob& operator=(const SlurmCheckJob&) = delete;
  ~SlurmCheckJob() override;

  void ask(const Strings& sets) override;
  Status poll() override;

 private:
  void submit();

  const ClusterContext& site_;
  SlurmQueue& queue_;
  std::string name_ = "check-" + random_name();
  std::optional<RemovalGuard> files_;
  bool is_submitted_ = false;
  size_t asked_before_ = 0;  ///< The number of questions before the last `ask`.
  size_t asked_ = 0;
};

}  // namespace mlbuild
