#pragma once

#include <future>
#include <optional>
#include <string>

#include "base/clock.h"
#include "execution/outcome.h"
#include "metrics/logger_files.h"
#include "metrics/metrics_reader.h"
#include "sandbox/spawner.h"
#include "worker/attempt.h"
#include "worker/live_metrics.h"
#include "worker/outputs/client_reports.h"
#include "worker/redactor.h"
#include "worker/staging/input_watch.h"
#include "worker/staging/staged_files.h"
#include "worker/step_log.h"

namespace mlbuild {

/// Follows one running step: keeps its log, reads its metrics, and stops it at a timeout, an interrupt or
/// by its sweep's rule.
class StepMonitor {
 public:
  StepMonitor(const Attempt& attempt, const std::string& folder, const StagedFiles& staged);

  /// Returns when the step's processes are gone. `output` is the pipe that they write to.
  SandboxExit follow(Sandbox& sandbox, const Descriptor& output, InputWatch& inputs);

  /// Why the step was stopped, if it was.
  const std::optional<Error>& stopped() const { return stopped_; }

  /// Whether that was its sweep's rule.
  bool stopped_early() const { return stopped_early_; }

  const std::string& log_tail() const { return log_.tail(); }

  /// Gives the outcome the step's metrics, logged params and warnings.
  void report(Outcome& outcome);

  /// After `report`.
  const std::vector<MlflowArtifacts>& mlflow_artifacts() const { return mlflow_artifacts_; }

 private:
  /// Adds what the step told MLflow to its metrics, and gives the params that it logged. `stores` are those
  /// of its own choosing.
  std::vector<Fact> read_mlflow(Strings stores);
  /// Adds the metrics in the files of its loggers, under names that it has not reported another way.
  void add_logged(std::vector<FoundLog> logs, Outcome& outcome);
  void notice(const std::string& text);
  /// What the step wrote to $MLBUILD_WARNINGS, and what was left out of its log and metrics.
  Strings read_warnings() const;
  std::string jobs_text(Strings commands) const;
  bool read_output(const Descriptor& output);
  void log(const std::string& text);
  LogSearch log_search() const;
  void take_use(const ProcessUse& use);
  /// Passes on what the last look found, and starts the next.
  void watch(const Sandbox& sandbox);
  void read_metrics();
  void enforce_limits(Sandbox& sandbox);

  const Attempt& attempt_;
  const Action& action_ = attempt_.job.action;
  const std::string& folder_;
  const StagedFiles& staged_;
  std::string metrics_path_;
  HypertuneReader hypertune_{folder_};
  std::vector<MlflowArtifacts> mlflow_artifacts_;
  Redactor redactor_;
  StepLog log_{attempt_.job.log_path};
  MetricsReader metrics_;
  Metrics carried_;  ///< The last values in the history that came with the checkpoint.
  double started_ = steady_seconds();
  int64_t started_ms_ = unix_milliseconds();
  double kill_at_ = 0;
  std::optional<Error> stopped_;
  bool stopped_early_ = false;

  std::optional<LiveMetrics> live_;
  LiveMetrics::News news_;
  size_t hypertune_given_ = 0;
  double next_measure_ = 1;  ///< From the step's start. Never, while the last is not answered.
  std::string reason_to_stop_;
  std::future<LiveMetrics::Findings> look_;  ///< Last, so that it ends before what it uses.
};

}  // namespace mlbuild
