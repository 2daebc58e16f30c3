#pragma once

#include <vector>

#include "metrics/logger_files.h"

namespace mlbuild {

struct LoggedSeries {
  Metric last;                 ///< The metric's name and final value.
  Metrics history;             ///< Never empty.
  bool is_unfinished = false;  ///< The final value is unknown, as the file could not be read to the end.
  size_t omitted = 0;          ///< The earlier points that `history` lacks.
};

struct LoggedMetrics {
  std::vector<LoggedSeries> series;  ///< One for each name.
  Strings repeated;                  ///< The names that several runs logged, of which the last counts.
};

/// The same for all spellings of a name: DVC and $MLBUILD_METRICS write train.loss where loggers write
/// train/loss.
std::string metric_identity(std::string_view name);

/// MLflow and a W&B server name a run such as "calm-owl-42" if the script does not, and this clears those
/// names. A script's "cv-fold-0" looks the same, but it has namesakes with other numbers.
void drop_generated_names(std::vector<FoundLog>& logs);

/// Whether two of a logger's runs are different things, though their folders differ only in numbers.
bool has_numbered_folds(const std::vector<FoundLog>& logs);

/// Makes one series of each metric from the files of all runs and loggers, without their bookkeeping and
/// without the names that are in `reported`. docs/reference/metrics.md gives the rules.
LoggedMetrics merge_logs(std::vector<FoundLog> logs, const Metrics& reported);

}  // namespace mlbuild
