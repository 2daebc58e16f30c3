#include "metrics/median_rule.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "base/units.h"

namespace mlbuild {
namespace {

constexpr size_t kFewestFinishedTrials = 3;

/// The first fifth of a training says too little.
constexpr size_t kWarmUpDivisor = 5;

/// Values that are not finite are left out, and the mean of none is infinity.
MedianRule::Curve running_means(const MedianRule::Curve& curve) {
  MedianRule::Curve means;
  double mean = 0;
  double count = 0;
  for (const double value : curve) {
    if (std::isfinite(value)) {
      mean += (value - mean) / ++count;
    }
    means.push_back(count > 0 ? mean : std::numeric_limits<double>::infinity());
  }
  return means;
}

}  // namespace

MedianRule::Curve MedianRule::curve_of(const MetricHistory& history) const {
  Curve curve;
  for (const Metric& point : history) {
    if (point.name == metric) {
      curve.push_back(minimize ? point.value : -point.value);
    }
  }
  return curve;
}

void MedianRule::learn(const std::vector<Curve>& finished) {
  const std::vector<Curve> means = transformed(finished, running_means);
  medians.clear();
  for (size_t count = 1;; ++count) {
    // A trial that has come to its last value is left to finish.
    Curve values;
    for (const Curve& curve : means) {
      if (count < curve.size()) {
        values.push_back(curve[count - 1]);
      }
    }
    if (values.size() < kFewestFinishedTrials) {
      break;
    }
    std::ranges::sort(values);
    medians.push_back((values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2);
  }
  std::fill_n(medians.begin(), medians.size() / kWarmUpDivisor, std::numeric_limits<double>::quiet_NaN());
}

std::string MedianRule::reason_to_stop(const Curve& curve) const {
  if (curve.empty() || curve.size() > medians.size() || !(best_of(curve) > medians[curve.size() - 1])) {
    return {};
  }
  const double sign = minimize ? 1 : -1;
  return fmt::format("after {}, its best {} is {}, and the median is {}", counted(curve.size(), "value"),
                     printable(metric), metric_text(sign * best_of(curve)),
                     metric_text(sign * medians[curve.size() - 1]));
}

double best_of(const MedianRule::Curve& curve) {
  double best = std::numeric_limits<double>::infinity();
  for (const double value : curve) {
    best = std::fmin(best, value);
  }
  return best;
}

bool is_behind(const MedianRule::Curve& curve, const MedianRule::Curve& other) {
  const size_t count = std::min(curve.size(), other.size());
  return count > 0 && best_of(curve) > running_means(other)[count - 1];
}

}  // namespace mlbuild
