#pragma once

#include <map>

#include "base/clock.h"
#include "metrics/logged_metrics.h"
#include "metrics/mlflow_runs.h"
#include "os/fs/growing_file.h"

namespace mlbuild {

/// What one source of a running step's metrics has said.
struct LiveSeries {
  Metrics latest;  ///< The last value of each metric.
  Metrics points;  ///< Those that the reader of this struct has not yet taken.
};

/// Puts off work that is repeated, so that it takes no more than a given part of the time.
class DutyCycle {
 public:
  explicit DutyCycle(double fraction) : fraction_(fraction) {}

  /// Does the work if it is due.
  void run(const std::function<void()>& work);

 private:
  double fraction_;
  double due_ = 0;
};

/// Follows the loggers' files and the MLflow stores of a running step. Each look reads only what is new. What
/// it gives is provisional: a run's metrics are read afresh when its step has ended.
class LiveLoggers {
 public:
  /// `mlflow_database` is the step's private store. MLflow runs from before `since_ms` do not count.
  LiveLoggers(LogSearch search, std::string mlflow_database, int64_t since_ms)
      : search_(std::move(search)), mlflow_database_(std::move(mlflow_database)), since_ms_(since_ms) {}

  void look();

  LiveSeries& of_files() { return files_.series; }
  LiveSeries& of_mlflow() { return mlflow_.series; }

 private:
  struct FollowedFile {
    GrowingFile file;
    LoggerCursor cursor = {};
    LoggerFile content = {};

    /// Says whether the content has changed.
    bool read(const Strings& inputs, const LoggerPath& path);
  };

  struct Merged {
    LiveSeries series;
    std::map<std::string, size_t> given;  ///< How many points of each metric have been in `series`.

    void update(std::vector<FoundLog> logs);
  };

  void find_files();
  void read_files();
  void read_mlflow();

  LogSearch search_;
  std::string mlflow_database_;
  int64_t since_ms_;
  DutyCycle searching_{0.02};
  DutyCycle reading_files_{0.05};
  DutyCycle reading_mlflow_{0.05};

  std::vector<LoggerPath> paths_;
  std::map<std::string, FollowedFile> followed_;  ///< By their paths on the host.
  Merged files_;

  Strings mlflow_stores_;
  std::vector<FileStatus> mlflow_statuses_;  ///< Of the stores, when they were last read.
  MlflowCursor mlflow_cursor_;
  std::map<std::string, LoggerFile> mlflow_runs_;
  Merged mlflow_;
};

}  // namespace mlbuild
