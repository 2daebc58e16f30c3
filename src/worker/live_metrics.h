#pragma once

#include "metrics/live_loggers.h"
#include "metrics/metrics_reader.h"
#include "os/gpu/gpu_meter.h"
#include "sandbox/sandbox_spec.h"
#include "worker/attempt.h"
#include "worker/redactor.h"

namespace mlbuild {

/// Gathers what a running step has logged and uses, from all sources. A look may take a while, so it is made
/// on a thread that does not serve the step. Not thread-safe.
class LiveMetrics {
 public:
  /// What the step's monitor has learnt since the last look.
  struct News {
    std::string hypertune_lines;
    std::optional<ProcessUse> use;
    double use_seconds = 0;  ///< When that was measured, from the step's start.
  };

  struct Findings {
    std::optional<Progress> progress;  ///< If anything has changed.
    std::string reason_to_stop;        ///< By the job's rule.
  };

  /// `carried` are the last values of the history that came with the checkpoint.
  LiveMetrics(const Attempt& attempt, const Redactor& redactor, std::string metrics_path,
              const Metrics& carried, LiveLoggers loggers)
      : attempt_(attempt),
        redactor_(redactor),
        carried_(carried),
        metrics_file_(std::move(metrics_path)),
        loggers_(std::move(loggers)) {}

  Findings look(const News& news);

 private:
  /// A source that is read as $MLBUILD_METRICS is.
  struct Reported {
    MetricsReader reader = MetricsReader();
    LiveSeries series;
    size_t given = 0;

    void feed(std::string_view bytes);
  };

  void read_metrics_file();
  void scrape_log();
  bool is_only_carried(const std::string& name);
  void add_metrics(Progress& progress);
  std::string reason_to_stop(const MedianRule& rule, const Progress& progress);
  void measure(const ProcessUse& use, double seconds);

  const Attempt& attempt_;
  const Job& job_ = attempt_.job;
  const Redactor& redactor_;
  const Metrics& carried_;

  GrowingFile metrics_file_;
  Reported reported_;
  Reported hypertune_;
  LiveLoggers loggers_;
  GrowingFile log_{job_.log_path};
  DutyCycle scraping_{0.05};
  LiveSeries scraped_;
  MetricsReader judged_;  ///< The metric of the job's rule.

  std::optional<GpuMeter> gpus_;
  double cpu_seconds_ = 0;
  double measured_at_ = 0;
  std::vector<UsagePoint> usage_;
  std::string last_progress_;  ///< Encoded.
};

}  // namespace mlbuild
