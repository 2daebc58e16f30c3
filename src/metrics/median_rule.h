#pragma once

#include <string>
#include <vector>

#include "action/metric_history.h"

namespace mlbuild {

/// The median stopping rule of Google Vizier: a trial stops if its best value so far is worse than the median
/// of the finished trials' running means at the same point. A point is a count of values, so that trials
/// whose epochs have different numbers of steps compare epoch by epoch.
struct MedianRule {
  /// One metric's values in order, with the sign that makes lower better.
  using Curve = std::vector<double>;

  std::string metric;
  bool minimize = true;
  bool has_steps = false;  ///< If so, a second value for a step replaces the first.
  Curve medians;           ///< After 1, 2, 3... values; NaN where no trial is stopped.

  Curve curve_of(const MetricHistory& history) const;

  /// Sets the medians.
  void learn(const std::vector<Curve>& finished);

  /// Why a trial with this curve stops now; empty if it goes on.
  std::string reason_to_stop(const Curve& curve) const;

  static auto fields(auto& self) {
    return std::tie(self.metric, self.minimize, self.has_steps, self.medians);
  }
};

/// The lowest value. NaN counts as infinity.
double best_of(const MedianRule::Curve& curve);

/// Whether the best of `curve` is worse than the running mean of `other` at the same point.
bool is_behind(const MedianRule::Curve& curve, const MedianRule::Curve& other);

}  // namespace mlbuild
