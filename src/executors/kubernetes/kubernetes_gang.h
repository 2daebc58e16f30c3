#pragma once

#include <mutex>

#include "executors/kubernetes/kubectl.h"

namespace mlbuild {

/// How many of a Job's pods are on nodes.
struct Placement {
  std::string job;
  int placed = 0;
  int wanted = 1;
  bool is_leaving = false;

  bool waits() const { return placed < wanted && !is_leaving; }
  bool is_partial() const { return placed > 0 && placed < wanted; }
};

/// Of the Jobs that have not ended and are not suspended, oldest first. `items` lists Jobs and pods.
std::vector<Placement> placements_in(const nlohmann::json& items);

/// Those of all mlbuild's Jobs in the namespace, whichever build made them. Thread-safe.
class Placements {
 public:
  explicit Placements(const Kubectl& kubectl) : kubectl_(kubectl) {}

  /// It may be some seconds old, and is empty if Kubernetes does not answer.
  std::vector<Placement> get();

 private:
  const Kubectl& kubectl_;
  std::mutex mutex_;
  std::vector<Placement> known_;
  double ask_at_ = 0;
};

/// Kubernetes places pods one by one, so Jobs of several pods can hold room that none of them can use. This
/// tells one such Job when to be withdrawn, and when to be submitted again.
class Gang {
 public:
  bool must_give_way(const std::string& job, const std::vector<Placement>& all, double now);
  bool may_come_back(const std::vector<Placement>& all, double now);

  /// The Jobs that it has given way to, until it may come back.
  const Strings& favoured() const { return favoured_; }

 private:
  static constexpr double kLeastPatienceSeconds = 10;

  Strings favoured_;
  double patience_ = kLeastPatienceSeconds;
  std::optional<double> in_the_way_since_;
  double back_by_ = 0;
};

}  // namespace mlbuild
