#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "action/run_record.h"

// Parsers for the files of training loggers. Each takes any bytes, and gives what is whole in them.
namespace mlbuild {

struct LoggerFile {
  Metrics points;                         ///< In the order logged.
  Metrics summary;                        ///< Values that the file states as final.
  std::string problem;                    ///< Why some or all of it was not read.
  std::set<std::string> unfinished;       ///< The metrics whose final values may be in what was not read.
  std::string run_name;                   ///< If the script gave its run one.
  std::map<std::string, size_t> omitted;  ///< For each name, how many earlier points `points` no longer has.

  /// Says why the rest of the file cannot be read.
  void stop_at(std::string cause) {
    problem = std::move(cause);
    for (const Metrics* list : {&points, &summary}) {
      for (const Metric& metric : *list) {
        unfinished.insert(metric.name);
      }
    }
  }
};

/// TensorBoard's events.out.tfevents.*.
LoggerFile parse_tensorboard_events(std::string_view bytes);

/// Weights & Biases' run-*.wandb.
LoggerFile parse_wandb_run(std::string_view bytes);

/// Lightning's metrics.csv.
LoggerFile parse_metrics_csv(std::string_view bytes);

/// Whether a metrics.csv has rows of several folds, splits or models.
bool has_groups_of_rows(std::string_view bytes);

/// One of DVCLive's plots/metrics/*.tsv. Its metric is named as its header has it.
LoggerFile parse_dvclive_series(std::string_view bytes);

/// DVCLive's metrics.json.
LoggerFile parse_metrics_json(std::string_view bytes);

/// transformers' trainer_state.json.
LoggerFile parse_trainer_state(std::string_view bytes);

/// Where the reading of a file that still grows has got to, and what its parser needs of the earlier bytes.
struct LoggerCursor {
  size_t offset = 0;
  std::set<std::string, std::less<>> scalar_tags;        ///< TensorBoard's.
  std::map<std::string, std::optional<double>> summary;  ///< W&B's.
  Strings rows;                                          ///< A table's header, first row and last row.
  std::vector<size_t> groups;                            ///< Its columns that name a fold or split.
};

// Each of these takes the bytes from the cursor on, gives the points that are whole in them and the summary
// so far, and moves the cursor past them. It moves it back to 0 if the earlier points were wrong.
LoggerFile resume_tensorboard_events(std::string_view bytes, LoggerCursor& cursor);
LoggerFile resume_wandb_run(std::string_view bytes, LoggerCursor& cursor);
LoggerFile resume_metrics_csv(std::string_view bytes, LoggerCursor& cursor);
LoggerFile resume_dvclive_series(std::string_view bytes, LoggerCursor& cursor);
LoggerFile resume_metrics_json(std::string_view bytes, LoggerCursor& cursor);

/// The text up to its last line end.
inline std::string_view whole_lines(std::string_view text) {
  return text.substr(0, text.rfind('\n') + 1);
}

}  // namespace mlbuild
