#pragma once

#include <vector>

#include "worker/logger_files.h"

namespace mlbuild {

struct LoggedSeries {
  Metric last;      ///< Its name and final value.
  Metrics history;  ///< Never empty.
};

struct LoggedMetrics {
  std::vector<LoggedSeries> series;  ///< One for each name.
  Strings repeated;                  ///< The names that several runs logged, of which the last counts.
};

/// Makes one series of each metric from the files of all runs and loggers, without their bookkeeping and
/// without the names that are in `reported`. docs/metrics.md gives the rules.
LoggedMetrics merge_logs(std::vector<FoundLog> logs, const Metrics& reported);

}  // namespace mlbuild
