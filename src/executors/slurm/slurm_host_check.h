#pragma once

#include <optional>

#include "base/lazy.h"
#include "executors/remote/known_host_inputs.h"
#include "executors/slurm/slurm_queue.h"
#include "executors/slurm/slurm_request.h"

namespace mlbuild {

/// The one job of a build that checks host inputs on a node. Questions and answers are appended to two files
/// that are there from the start, as NFS shows a file's new bytes at once, and a new file only late.
class SlurmHostCheck {
 public:
  /// `folder` is the remote worker's.
  SlurmHostCheck(const ClusterContext& site, std::string folder, SlurmQueue& queue,
                 const Lazy<SlurmPartition>& partition, const KnownHostInputs& known);
  SlurmHostCheck(const SlurmHostCheck&) = delete;
  SlurmHostCheck& operator=(const SlurmHostCheck&) = delete;
  ~SlurmHostCheck();

  /// How a node differs from the encoded set. Nothing if the job has ended without having been asked.
  std::optional<Strings> host_differences(const std::string& set);

 private:
  size_t ask(const std::string& set);
  void submit();
  void require_in_time(const QueueState& queue_state);
  Strings answers() const;

  const ClusterContext& site_;
  SlurmQueue& queue_;
  const Lazy<SlurmPartition>& partition_;
  const KnownHostInputs& known_;
  std::string name_;
  RemovalGuard folder_;
  std::vector<Digest> asked_;
  double submitted_at_ = 0;
  std::string told_;
  std::optional<Error> trouble_;
};

}  // namespace mlbuild
