#pragma once

#include <map>

#include "engine/build_context.h"
#include "graph/sweep_plan.h"

namespace mlbuild {

/// What a sweep knows of its trials' histories, to stop later ones by the median rule. Trials go by their
/// indexes.
class MedianStopping {
 public:
  MedianStopping(const SweepPlan& plan, const BuildContext& context)
      : is_on_(plan.early_stopping == SweepPlan::Stopping::Median),
        rule_{plan.metric, plan.minimize},
        context_(context) {}

  /// `has_score` says whether the trial finished and can win.
  void take(size_t trial, const TargetReport& report, bool has_score);

  /// For the next batch; null if the sweep does not use the rule. Only earlier batches count, so it does not
  /// matter which trial of a batch ends first.
  std::shared_ptr<const MedianRule> rule() const;

  bool is_stopped(size_t trial) const { return stopped_.contains(trial); }

  /// Orders the trials that have no score: the stopped ones come first, by how far they got and how well.
  std::pair<ptrdiff_t, double> rank(size_t trial) const;

  /// A stopped trial that was behind none that finished. An earlier build may have stopped it for rivals that
  /// this sweep no longer has.
  std::optional<size_t> wrongly_stopped() const;

 private:
  bool is_on_;
  MedianRule rule_;
  const BuildContext& context_;
  std::vector<MedianRule::Curve> finished_;
  std::map<size_t, MedianRule::Curve> stopped_;
};

}  // namespace mlbuild
