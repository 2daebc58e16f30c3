#pragma once

#include <map>
#include <mutex>

#include "base/clock.h"
#include "executors/kubernetes/kubectl.h"
#include "executors/remote/cluster.h"

namespace mlbuild {

/// The image that a pod has started in, as its node resolved it.
struct PodImage {
  std::string pod;
  std::string id;

  static auto fields(auto& self) { return std::tie(self.pod, self.id); }
};

struct JobStatus {
  /// Why a pod that has not started never will.
  enum class Obstacle { None, MayPass, Lasts };

  QueueState queue_state;
  Obstacle obstacle = Obstacle::None;
  /// Set once a pod has been evicted twice because its node ran out of memory or disk.
  std::string exhaustion;
  int wanted_pods = 1;
  int placed_pods = 0;  ///< On a node, and not failed.
  std::string pod;      ///< Node 0's latest, once it has a log.
  std::vector<PodImage> images;

  bool is_partly_placed() const { return placed_pods > 0 && placed_pods < wanted_pods; }
};

struct PodFailure {
  std::string reason;
  bool is_deletion = false;
};

/// How the Jobs of one checkout stand. One poll covers them all. Thread-safe.
class JobStatuses {
 public:
  JobStatuses(const Kubectl& kubectl, std::string checkout)
      : kubectl_(kubectl), checkout_(std::move(checkout)) {}

  JobStatus of(const std::string& job_name);
  void note_submitted(const std::string& job_name);

 private:
  void refresh();
  void add_holdups();

  const Kubectl& kubectl_;
  std::string checkout_;
  std::mutex mutex_;
  std::map<std::string, JobStatus> jobs_;
  std::map<std::string, std::string> unexplained_;  ///< Jobs and pods that wait, with their Job names.
  std::map<std::string, PodFailure> failures_;      ///< By Job name. A pod that was deleted soon vanishes.
  std::string trouble_;
  double last_polled_ = 0;
  double last_submitted_ = steady_seconds();
};

}  // namespace mlbuild
