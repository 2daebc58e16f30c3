#pragma once

#include <optional>
#include <utility>

#include "action/metric_history.h"

namespace mlbuild {

/// What a run used of its machine at one time.
struct UsagePoint {
  int64_t ms = 0;    ///< From the run's start.
  std::string name;  ///< `cpu`, `memory`, `gpu` or `gpu_memory`.
  double value = 0;

  bool is_in_bytes() const { return name.ends_with("memory"); }
  static auto fields(auto& self) { return std::tie(self.ms, self.name, self.value); }
};

/// When a metric reached a step or, if it has no steps, a number of values.
struct StepTime {
  std::string name;
  int64_t ms = 0;  ///< From the run's start.
  int64_t step = 0;

  static auto fields(auto& self) { return std::tie(self.name, self.ms, self.step); }
};

/// What has become known of a run that is under way.
struct RunProgress {
  std::optional<Metrics> latest;                  ///< The last value of each metric, if one has changed.
  std::vector<std::pair<size_t, Metric>> points;  ///< Each with its position in the history.
  std::vector<StepTime> step_times;
  std::vector<UsagePoint> usage;
  bool replaces_usage = false;  ///< `usage` is the whole of it, thinned.
};

}  // namespace mlbuild
