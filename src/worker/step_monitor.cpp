#include "worker/step_monitor.h"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <limits>

#include "base/encoding.h"
#include "base/first_few.h"
#include "base/path.h"
#include "base/units.h"
#include "metrics/logged_metrics.h"
#include "metrics/mlflow_runs.h"
#include "os/process/interrupt.h"
#include "worker/node.h"
#include "worker/staging/staging.h"
#include "worker/step_spec.h"

namespace mlbuild {
namespace {

constexpr int kTickMs = 100;

/// Those of the job, and the credentials in its settings files and in files such as `.env` that it may read.
Secrets secrets_in_log(const Attempt& attempt) {
  const Job& job = attempt.job;
  Secrets secrets = job.secrets(attempt.variables);
  const auto add = [&](const std::string& path) {
    if (const FileStatus status = status_of(path); status.is_file() && status.size <= 64 * kKiB) {
      std::ranges::move(credentials_in_file(path, try_read_file(path).value_or("")),
                        std::back_inserter(secrets));
    }
  };
  for (const LocalFile& local : job.local) {
    if (!local.is_stored && may_assign_credentials(local.path) &&
        (!local.path.ends_with(".py") || names_credentials_file(local.path))) {
      add(local.path);
    }
  }
  const auto add_readable = [&](const std::string& path) {
    // Deeper down, the many files are data.
    if (std::ranges::count(path, '/') <= std::ranges::count(job.action.package, '/') + 2 &&
        names_credentials_file(path)) {
      add(join_path(job.readable_folder, path));
    }
  };
  if (job.action.readable && !job.readable_folder.empty()) {
    std::ranges::for_each(*job.action.readable, add_readable, &TreeEntry::path);
    std::ranges::for_each(job.view.lazy, add_readable, &TreeEntry::path);
  }
  return secrets;
}

}  // namespace

StepMonitor::StepMonitor(const Attempt& attempt, const std::string& folder, const StagedFiles& staged)
    : attempt_(attempt),
      folder_(folder),
      staged_(staged),
      metrics_path_(join_path(attempt.checkpoint ? attempt.checkpoint->folder : folder, kMetricsFile)),
      redactor_(secrets_in_log(attempt)) {
  if (attempt.checkpoint) {
    MetricsReader earlier;
    earlier.feed_file(metrics_path_);
    carried_ = earlier.latest();
  }
}

SandboxExit StepMonitor::follow(Sandbox& sandbox, const Descriptor& output, InputWatch& inputs) {
  fcntl(output.get(), F_SETFL, O_NONBLOCK);
  std::array<pollfd, 4> watched{{{sandbox.descriptor(), POLLIN, 0},
                                 {output.get(), POLLIN, 0},
                                 {interrupt_descriptor(), POLLIN, 0},
                                 {inputs.descriptor(), POLLIN, 0}}};
  double next_look = started_ + kTickMs / 1000.0;
  SandboxExit exit;
  for (bool has_ended = false; !has_ended;) {
    poll(watched.data(), watched.size(), kTickMs);
    if (watched[1].revents != 0 && !read_output(output)) {
      watched[1].fd = -1;
    }
    if (watched[2].revents != 0) {
      watched[2].fd = -1;
    }
    const bool is_due = steady_seconds() > next_look;
    if (watched[3].fd >= 0 && (is_due || watched[3].revents != 0) && !inputs.look().empty()) {
      watched[3].fd = -1;
      attempt_.on_tainted(inputs.look());
    }
    if (is_due) {
      log_.write("");
      hypertune_.look();
      watch(sandbox);
      next_look = steady_seconds() + kTickMs / 1000.0;
    }
    enforce_limits(sandbox);
    if (watched[0].revents != 0) {
      exit = sandbox.hear();
      has_ended = exit.is_last();
      if (exit.use) {
        take_use(*exit.use);
      } else if (!has_ended && stopped_) {
        attempt_.listener.notice(fmt::format("{} is still running {}; Ctrl-C again kills it", action_.label,
                                             jobs_text(exit.awaited_jobs)));
      } else if (!has_ended) {
        attempt_.listener.notice(fmt::format(
            "{} waits for its background jobs: {}. If one is a monitor, have the command `kill` it",
            action_.label, jobs_text(exit.awaited_jobs)));
      }
    }
  }
  if (!stopped_ && !exit.idle_jobs.empty()) {
    stopped_ = failure("its background jobs sat idle for a minute: " + jobs_text(exit.idle_jobs),
                       "have the command `wait` for those that it needs, and `kill` the others");
  }
  if (!stopped_ && !exit.failed_jobs.empty()) {
    stopped_ = failure("a background job failed: " + jobs_text(exit.failed_jobs),
                       "if that does not matter, start it as `(JOB || true) &`");
  }
  if (!exit.ended_daemons.empty()) {
    attempt_.listener.notice(
        fmt::format("{} left daemons running, which were ended: {}. For one that has work to "
                    "finish, have the command wait",
                    action_.label, jobs_text(exit.ended_daemons)));
  }
  while (read_output(output)) {
  }
  log(redactor_.finish());
  log_.finish();
  look_ = {};
  live_.reset();
  read_metrics();
  return exit;
}

std::string StepMonitor::jobs_text(Strings commands) const {
  constexpr size_t kLongest = 80;
  for (std::string& command : commands) {
    command = printable(redactor_.apply(command).substr(0, kLongest));
  }
  sort_unique(commands);
  return first_few(commands);
}

LogSearch StepMonitor::log_search() const {
  LogSearch search{{join_path(folder_, kWorkTree), join_path(folder_, kOutputTree)},
                   [this](const std::string& path) { return staged_.contains(path); }};
  const Job& job = attempt_.job;
  for (size_t i = 0; i < job.action.files.size(); ++i) {
    if (!job.action.files[i].is_source() && !job.local[i].path.empty()) {
      search.inputs.push_back(job.local[i].path);
    }
  }
  return search;
}

void StepMonitor::report(Outcome& outcome) {
  hypertune_.look();
  metrics_.feed(hypertune_.lines());
  Strings mlflow_stores;
  std::vector<FoundLog> logs = read_logger_files(log_search(), mlflow_stores);
  outcome.logged_params = read_mlflow(std::move(mlflow_stores));
  outcome.metrics = metrics_.latest();
  add_logged(std::move(logs), outcome);
  outcome.warnings = read_warnings();
  outcome.history = std::move(metrics_).history();
  outcome.history.rename([&](const std::string& name) { return redactor_.apply(name); });
  for (Metric& metric : outcome.metrics) {
    metric.name = redactor_.apply(metric.name);
  }
}

void StepMonitor::notice(const std::string& text) {
  attempt_.listener.notice(printable(redactor_.apply(text)));
}

std::vector<Fact> StepMonitor::read_mlflow(Strings stores) {
  stores.push_back(join_path(folder_, kMlflowDatabase));
  MlflowRuns runs = read_mlflow_runs(stores, started_ms_);
  try {
    mlflow_artifacts_ = find_mlflow_artifacts(folder_);
  } catch (const Error& error) {
    runs.problems.emplace_back(error.what());
  }
  if (!runs.problems.empty()) {
    notice(fmt::format("what {} told MLflow cannot be read: {}", action_.label, runs.problems[0]));
    return {};
  }
  if (runs.logs.empty() && status_of(join_path(folder_, kOtherMlflowStore)).exists()) {
    notice(fmt::format(
        "{} has no metrics from MLflow, as its tracking URI names a server or a store outside the "
        "workspace; to record them, leave the URI unset, or use one such as sqlite:///mlflow.db",
        action_.label));
  }
  const size_t count = runs.logs.size();
  LoggedMetrics logged = merge_logs(std::move(runs.logs), {});
  if (!logged.repeated.empty()) {
    notice(fmt::format(
        "{} made {} MLflow runs, and several of one name or none logged {}; the run that ended last counts",
        action_.label, count, quote(logged.repeated.front())));
  }
  for (LoggedSeries& series : logged.series) {
    for (Metric& point : series.history) {
      metrics_.add(std::move(point));
    }
  }
  for (Fact& param : runs.params) {
    param = {redactor_.apply(param.name), Masker().text(param.name, redactor_.apply(param.value))};
  }
  return std::move(runs.params);
}

void StepMonitor::add_logged(std::vector<FoundLog> logs, Outcome& outcome) {
  constexpr size_t kMostNotices = 5;
  size_t problems = 0;
  for (const FoundLog& log : logs) {
    if (!log.content.problem.empty() && ++problems <= kMostNotices) {
      const bool gave_some = !log.content.points.empty() || !log.content.summary.empty();
      notice(fmt::format("{}: {} metrics were read from {}: {}", action_.label, gave_some ? "not all" : "no",
                         log.path, log.content.problem));
    }
  }
  if (problems > kMostNotices) {
    notice(fmt::format("{}: the same goes for {}", action_.label,
                       counted(problems - kMostNotices, "more file")));
  }

  // What came with the checkpoint may be a logger's from an earlier run, and must not hide this run's.
  Metrics reported = outcome.metrics;
  std::erase_if(reported, [&](const Metric& metric) {
    const Metric* earlier = find_named(carried_, metric.name);
    return earlier != nullptr && encode(*earlier) == encode(metric);
  });
  LoggedMetrics logged = merge_logs(std::move(logs), reported);
  if (!logged.repeated.empty()) {
    notice(fmt::format("{} logged {} in several runs; for each metric, the last run counts", action_.label,
                       quote(logged.repeated.front())));
  }
  for (LoggedSeries& series : logged.series) {
    for (Metric& point : series.history) {
      metrics_.add(std::move(point));
    }
    // Gates and `runs` take a metric before a param, so the end of a schedule would hide `learning_rate`.
    const Named<Value>* declared = find_named(action_.params, series.last.name);
    const Fact* told = find_named(outcome.logged_params, series.last.name);
    const bool is_param = (declared != nullptr && declared->value.is_number()) ||
                          (told != nullptr && parse_number(told->value));
    if (is_param || series.is_unfinished) {
      std::erase_if(outcome.metrics, [&](const Metric& metric) { return metric.name == series.last.name; });
    } else {
      put_named(outcome.metrics, std::move(series.last));
    }
  }
}

Strings StepMonitor::read_warnings() const {
  constexpr size_t kMostWarnings = 50;
  std::string text(64 * kKiB, '\0');
  const Descriptor file = try_open(join_path(folder_, kWarningsFile), O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  text.resize(std::max<ssize_t>(0, read(file.get(), text.data(), text.size())));
  text = redactor_.apply(text);
  Strings warnings;
  for (const std::string_view line : split(text, '\n')) {
    if (const std::string warning = printable(trim(line)); !warning.empty() && !contains(warnings, warning)) {
      warnings.push_back(warning);
    }
  }
  if (warnings.size() > kMostWarnings) {
    warnings.resize(kMostWarnings);
    warnings.emplace_back("further warnings are left out");
  }
  warnings.insert(warnings.end(), {log_.warning(), metrics_.problem(), metrics_.thinning()});
  std::erase(warnings, "");
  return warnings;
}

/// Says whether there was something to read.
bool StepMonitor::read_output(const Descriptor& output) {
  std::array<char, 64 * kKiB> buffer;
  const ssize_t size = read(output.get(), buffer.data(), buffer.size());
  if (size > 0) {
    log(redactor_.feed({buffer.data(), static_cast<size_t>(size)}));
  }
  return size > 0;
}

void StepMonitor::log(const std::string& text) {
  if (!text.empty()) {
    log_.write(text);
    attempt_.listener.printed(text);
  }
}

void StepMonitor::take_use(const ProcessUse& use) {
  constexpr double kMostSecondsBetweenMeasures = 10;
  const double seconds = steady_seconds() - started_;
  news_.use = use;
  news_.use_seconds = seconds;
  next_measure_ = seconds + std::clamp(seconds / 100, 1.0, kMostSecondsBetweenMeasures);
}

void StepMonitor::watch(const Sandbox& sandbox) {
  constexpr double kFirstLookSeconds = 0.2;
  const double seconds = steady_seconds() - started_;
  if (seconds < kFirstLookSeconds || (attempt_.job.node != nullptr && attempt_.job.node->place.rank > 0)) {
    return;
  }
  if (seconds > next_measure_) {
    sandbox.tell(kMeasure);
    next_measure_ = std::numeric_limits<double>::infinity();
  }
  if (!live_) {
    live_.emplace(attempt_, redactor_, metrics_path_, carried_,
                  LiveLoggers(log_search(), join_path(folder_, kMlflowDatabase), started_ms_));
  }
  if (!look_.valid()) {
    news_.hypertune_lines =
        hypertune_.lines().substr(std::exchange(hypertune_given_, hypertune_.lines().size()));
    look_ = std::async(std::launch::async | std::launch::deferred, &LiveMetrics::look, &*live_,
                       std::exchange(news_, {}));
  } else if (look_.wait_for(std::chrono::seconds(0)) != std::future_status::timeout) {
    LiveMetrics::Findings findings = look_.get();
    reason_to_stop_ = std::move(findings.reason_to_stop);
    if (findings.progress) {
      attempt_.listener.progressed(*findings.progress);
    }
  }
}

void StepMonitor::read_metrics() {
  const Descriptor file = try_open(metrics_path_, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  if (status_of(file).is_file()) {
    read_chunks(file, metrics_path_, [&](std::string_view chunk) { metrics_.feed(chunk); });
    metrics_.finish();
  }
}

void StepMonitor::enforce_limits(Sandbox& sandbox) {
  const double now = steady_seconds();
  const double timeout = action_.timeout;
  const bool interrupted = interrupt_count() > 0;
  const bool is_late = timeout > 0 && now > started_ + timeout;
  StepNode* node = attempt_.job.node;
  const bool is_poor = !reason_to_stop_.empty();
  if (!stopped_ && (interrupted || is_late || is_poor || (node != nullptr && node->must_stop()))) {
    stopped_early_ = is_poor && !interrupted;
    stopped_ = interrupted ? Error(Error::Kind::Interrupted, "interrupted")
               : is_poor   ? failure(reason_to_stop_)
               : is_late   ? failure(fmt::format("timed out after {}", duration_text(timeout)),
                                     "raise its `timeout` if it needs longer")
                           : failure("it was stopped, as another node had ended");
    kill_at_ = now + (interrupted || (node != nullptr && node->is_preempted) ? attempt_.job.grace_seconds
                                                                             : Job::kUsualGraceSeconds);
    sandbox.tell(was_ctrl_c() ? kCtrlC : kTerminate);
  } else if (stopped_ && (now > kill_at_ || interrupt_count() > 1)) {
    sandbox.tell(interrupt_count() > 1 ? kKill : kOverdue);
  }
}

}  // namespace mlbuild
