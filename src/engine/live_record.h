#pragma once

#include <map>

#include "execution/job.h"
#include "metrics/metrics_reader.h"

namespace mlbuild {

/// Makes a running step's reports into changes to its record in the lineage.
class LiveRecord {
 public:
  /// A run has at most this many times in its record of usage. Past it, each two become one.
  static constexpr int64_t kMostUsageTimes = 256;

  /// `ms` is the time since the run's start. Gives nothing if the report has nothing new.
  std::optional<RunProgress> take(const Progress& progress, int64_t ms);

 private:
  /// The samples of one name in one interval.
  struct Samples {
    double sum = 0;
    double most = 0;
    double count = 0;

    void add(const Samples& other);
  };
  using Usage = std::map<std::pair<int64_t, std::string>, Samples>;

  void take_metrics(const Progress& progress, RunProgress& changes);
  void take_times(int64_t ms, RunProgress& changes);
  void take_usage(const std::vector<UsagePoint>& sample, int64_t ms, RunProgress& changes);
  Usage::iterator add_samples(int64_t ms, const std::string& name, const Samples& samples);

  struct Timing {
    int64_t values = 0;
    int64_t next_ms = 0;  ///< No time is recorded before then.
  };

  std::map<std::string, Timing> timings_;
  Metrics latest_;
  MetricsReader history_;
  int64_t last_sample_ms_ = 0;  ///< On the worker's clock.
  int64_t interval_ms_ = 1000;
  Usage usage_;  ///< By the start of the interval.
};

}  // namespace mlbuild
