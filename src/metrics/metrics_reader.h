#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "action/run_record.h"

namespace mlbuild {

/// Reads the JSON objects that a step appends to $MLBUILD_METRICS, in pieces as they come. An object may be
/// one line or many.
class MetricsReader {
 public:
  static constexpr size_t kMostValues = 5'000'000;

  /// Past `most_values`, the older half of the history loses every other point of each metric.
  /// `source` names the file in `problem`.
  explicit MetricsReader(size_t most_values = kMostValues, std::string source = "$MLBUILD_METRICS")
      : most_values_(most_values), source_(std::move(source)) {}

  void feed(std::string_view bytes);

  /// Feeds all of a file, if there is one.
  void feed_file(const std::string& path);

  /// Takes a last line that has no line break, and passes over an object that is not closed.
  void finish();

  /// Takes a value that came another way. Gives its place in the history, unless it was ignored.
  std::optional<size_t> add(Metric metric);

  /// In the order reported. A value reported again for the same step replaces the earlier one.
  const MetricHistory& history() const& { return history_; }
  MetricHistory history() && { return std::move(history_); }

  /// The last value of each metric, sorted by name. Those that are `unreadable` are left out.
  Metrics latest() const;

  /// The metrics whose last report could not be read, so that their final values are unknown.
  const std::set<std::string>& unreadable() const { return unreadable_; }

  int64_t last_step() const { return last_step_; }

  /// Describes the first line that was ignored; empty if none was.
  const std::string& problem() const { return problem_; }

  /// Says how many points were dropped; empty if none was.
  std::string thinning() const;

 private:
  /// The text of a JSON value so far.
  struct OpenValue {
    std::string text;
    size_t line = 0;   ///< Where it starts.
    size_t depth = 0;  ///< The brackets that are not yet closed.
  };

  void end_line();
  void ignore_line(size_t line, std::string_view cause);
  void read_line(std::string_view line);
  /// Adds a line to the open value. Gives the values that it closed, or nothing if it cannot be JSON.
  std::optional<std::vector<OpenValue>> follow_brackets(std::string_view line);
  void abandon_open_value();
  void pass_over(const OpenValue& value);
  /// Takes text that is not JSON for a report of each metric that it names in quotes.
  void mark_unreadable(std::string_view text);
  /// Says whether the text was one object.
  bool read_object(std::string_view text);
  void thin();

  struct Series {
    Metric last;
    std::vector<uint32_t> rising;  ///< Where its points are in the history, while their steps rise.
    std::unordered_map<int64_t, uint32_t> others;  ///< The places of the other points, by step.
  };

  /// Where the series has that step in the history. If nowhere, it has it at `index` from now on.
  size_t place_of(Series& series, int64_t step, size_t index) const;

  size_t most_values_;
  std::string source_;
  OpenValue open_;
  size_t dropped_ = 0;
  std::string pending_;
  size_t lines_ = 0;
  MetricHistory history_;
  std::map<std::string, Series> series_;
  std::multimap<std::string, std::string, std::less<>>
      names_by_key_;  ///< `loss` gives `val.loss` and `loss`.
  std::set<std::string> unreadable_;
  int64_t last_step_ = Metric::kNoStep;
  std::string problem_;
};

/// A reported number as a step; Metric::kNoStep if it cannot be one.
int64_t step_of(std::optional<double> number);

/// Lines that read back as these metrics.
std::string metric_lines(const Metrics& metrics);

}  // namespace mlbuild
