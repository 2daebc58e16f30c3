#pragma once

#include <optional>
#include <string>

#include "sandbox/spawner.h"
#include "worker/client_reports.h"
#include "worker/input_watch.h"
#include "worker/job.h"
#include "worker/metrics.h"
#include "worker/redactor.h"
#include "worker/step_log.h"

namespace mlbuild {

/// Follows one running step: keeps its log, reads its metrics, and stops it at a timeout or an interrupt.
class StepMonitor {
 public:
  StepMonitor(const Job& job, const std::string& folder, InputWatch& inputs);

  /// Returns when the step's processes are gone. `output` is the pipe that they write to.
  SandboxExit follow(Sandbox& sandbox, const Descriptor& output);

  /// Why the step was stopped, if it was.
  const std::optional<Error>& stopped() const { return stopped_; }

  const std::string& log_tail() const { return log_.tail(); }
  const MetricsReader& metrics() const { return metrics_; }
  /// Adds what the step told MLflow and hypertune to its metrics, and gives the params that it logged.
  std::vector<Fact> read_client_reports();
  /// Once those are read.
  const std::vector<MlflowArtifacts>& mlflow_artifacts() const { return mlflow_artifacts_; }
  /// What the step wrote to $MLBUILD_WARNINGS, and what was left out of its log and metrics.
  Strings read_warnings() const;

  const Redactor& redactor() const { return redactor_; }

 private:
  bool read_output(const Descriptor& output);
  void log(const std::string& text);
  void read_metrics(bool is_end);
  void enforce_limits(Sandbox& sandbox);

  const Job& job_;
  const std::string& folder_;
  InputWatch& inputs_;
  std::string metrics_path_;
  HypertuneReader hypertune_;
  std::vector<MlflowArtifacts> mlflow_artifacts_;
  Redactor redactor_;
  StepLog log_;
  MetricsReader metrics_;
  uint64_t metrics_size_ = 0;
  double started_;
  double kill_at_ = 0;
  std::optional<Error> stopped_;
};

}  // namespace mlbuild
