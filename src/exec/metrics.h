#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "graph/run_record.h"

namespace mlbuild {

/// Reads the JSON lines that a step appends to $MLBUILD_METRICS, in pieces as they come.
class MetricsReader {
 public:
  /// Throws past the limits on a line's length and on the number of values.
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

 private:
  void read_line(std::string_view line);
  void add(Metric metric);

  struct Series {
    Metric last;
    std::unordered_map<int64_t, size_t> places;  ///< Each step's index in the history.
  };

  std::string pending_;
  size_t lines_ = 0;
  Metrics history_;
  std::map<std::string, Series> series_;
  int64_t last_step_ = Metric::kNoStep;
  std::string problem_;
};

/// Lines that read back as these metrics.
std::string metric_lines(const Metrics& metrics);

}  // namespace mlbuild
