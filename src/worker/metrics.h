#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "action/run_record.h"

namespace mlbuild {

/// Reads the JSON lines that a step appends to $MLBUILD_METRICS, in pieces as they come.
class MetricsReader {
 public:
  static constexpr size_t kMostValues = 5'000'000;

  /// Past `most_values`, the older half of the history loses every other point of each metric.
  explicit MetricsReader(size_t most_values = kMostValues) : most_values_(most_values) {}

  void feed(std::string_view bytes);

  /// Takes a last line that has no line break.
  void finish();

  /// In the order reported. A value reported again for the same step replaces the earlier one.
  const Metrics& history() const { return history_; }

  /// The last value of each metric, sorted by name.
  Metrics latest() const;

  int64_t last_step() const { return last_step_; }

  /// Describes the first line that was ignored; empty if none was.
  const std::string& problem() const { return problem_; }

  /// Says how many points were dropped; empty if none was.
  std::string thinning() const;

 private:
  void ignore_line(std::string_view cause);
  void thin();
  void read_line(std::string_view line);
  void add(Metric metric);

  struct Series {
    Metric last;
    std::unordered_map<int64_t, size_t> places;  ///< Each step's index in the history.
  };

  size_t most_values_;
  size_t dropped_ = 0;
  std::string pending_;
  bool pending_is_too_long_ = false;
  size_t lines_ = 0;
  Metrics history_;
  std::map<std::string, Series> series_;
  int64_t last_step_ = Metric::kNoStep;
  std::string problem_;
};

/// Lines that read back as these metrics.
std::string metric_lines(const Metrics& metrics);

}  // namespace mlbuild
