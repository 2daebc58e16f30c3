#include "worker/live_metrics.h"

#include "base/encoding.h"
#include "metrics/scrape.h"

namespace mlbuild {

void LiveMetrics::Reported::feed(std::string_view bytes) {
  if (bytes.empty()) {
    return;
  }
  reader.feed(bytes);
  const MetricHistory& history = reader.history();
  for (; given < history.size(); ++given) {
    series.points.push_back(history[given]);
  }
  series.latest = reader.latest();
}

LiveMetrics::Findings LiveMetrics::look(const News& news) {
  hypertune_.feed(news.hypertune_lines);
  try {
    read_metrics_file();
    loggers_.look();
    scraping_.run([this] { scrape_log(); });
    if (news.use) {
      measure(*news.use, news.use_seconds);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // Watching must fail no step. What cannot be read is reported when the step ends.
  }
  const Action& action = job_.action;
  const Named<Value>* epochs = find_named(action.params, action.grows.empty() ? "epochs" : action.grows);
  Progress progress{.done = static_cast<double>(reported_.reader.last_step()),
                    .total = epochs != nullptr ? epochs->value.number() : 0,
                    .usage = usage_};
  add_metrics(progress);

  Findings findings{.reason_to_stop = job_.stop_rule ? reason_to_stop(*job_.stop_rule, progress) : ""};
  if (const std::string encoded = encode(progress);
      std::exchange(last_progress_, encoded) != encoded || !progress.points.empty()) {
    findings.progress = std::move(progress);
  }
  return findings;
}

std::string LiveMetrics::reason_to_stop(const MedianRule& rule, const Progress& progress) {
  const auto add = [&](const Metric& point) {
    if (point.name == rule.metric) {
      // TensorBoard's and MLflow's step 0 looks like none, until a later step comes.
      judged_.add(
          {point.name, point.value, rule.has_steps ? std::max<int64_t>(0, point.step) : Metric::kNoStep});
    }
  };
  std::ranges::for_each(progress.points, add);
  // A value that replaced the one of its step is no new point.
  if (const Metric* last = find_named(progress.latest, rule.metric);
      last != nullptr && last->step >= 0 && rule.has_steps) {
    add(*last);
  }
  return rule.reason_to_stop(rule.curve_of(judged_.history()));
}

void LiveMetrics::read_metrics_file() {
  const std::optional<std::string> bytes = metrics_file_.read();
  if (!bytes || bytes->empty()) {
    return;
  }
  if (metrics_file_.offset() == 0) {
    reported_.reader = MetricsReader();
  }
  metrics_file_.consume(*bytes);
  reported_.feed(*bytes);
}

void LiveMetrics::scrape_log() {
  const std::string bytes = job_.scrape.empty() ? "" : log_.read().value_or("");
  const std::string_view lines = whole_lines(bytes);
  if (lines.empty()) {
    return;
  }
  if (log_.offset() == 0) {
    scraped_ = {};
  }
  log_.consume(lines);
  for (const Named<std::string>& pattern : job_.scrape) {
    scrape(lines, pattern.value, [&](double value) {
      const Metric* last = find_named(scraped_.latest, pattern.name);
      scraped_.points.push_back({pattern.name, value, last != nullptr ? last->step + 1 : 0});
      put_named(scraped_.latest, scraped_.points.back());
    });
  }
}

/// What came with the checkpoint may be a logger's from an earlier run, and must not hide this run's.
bool LiveMetrics::is_only_carried(const std::string& name) {
  const Metric* earlier = find_named(carried_, name);
  const Metric* last = find_named(reported_.series.latest, name);
  return earlier != nullptr && last != nullptr && encode(*earlier) == encode(*last) &&
         find_named(loggers_.of_files().latest, name) != nullptr;
}

/// A name goes to the first source that has it.
void LiveMetrics::add_metrics(Progress& progress) {
  std::map<std::string, const LiveSeries*> owners;
  for (LiveSeries* source :
       {&scraped_, &loggers_.of_mlflow(), &hypertune_.series, &reported_.series, &loggers_.of_files()}) {
    const auto owns = [&](const Metric& metric) {
      if (source == &reported_.series && is_only_carried(metric.name)) {
        return false;
      }
      return owners.try_emplace(metric_identity(metric.name), source).first->second == source;
    };
    for (const Metric& metric : source->latest) {
      const Named<Value>* param = find_named(job_.action.params, metric.name);
      const bool hides_param = source == &loggers_.of_files() && param != nullptr && param->value.is_number();
      if (owns(metric) && !hides_param) {
        put_named(progress.latest, {redactor_.apply(metric.name), metric.value, metric.step});
      }
    }
    for (const Metric& point : std::exchange(source->points, {})) {
      if (owns(point)) {
        progress.points.push_back({redactor_.apply(point.name), point.value, point.step});
      }
    }
  }
}

void LiveMetrics::measure(const ProcessUse& use, double seconds) {
  const auto ms = static_cast<int64_t>(1000 * seconds);
  // The sum can dip, if a process was waited for while the others were read.
  const double cpus = std::max(0.0, use.cpu_seconds - cpu_seconds_) / (seconds - measured_at_);
  cpu_seconds_ = use.cpu_seconds;
  measured_at_ = seconds;
  usage_ = {{ms, "cpu", cpus}, {ms, "memory", static_cast<double>(use.resident_bytes)}};
  if (job_.gpus.empty()) {
    return;
  }
  const GpuUse gpu = (gpus_ ? *gpus_ : gpus_.emplace(job_.gpus, attempt_.variables)).measure();
  for (const auto& [name, value] : {std::pair("gpu", gpu.percent), {"gpu_memory", gpu.memory}}) {
    if (value) {
      usage_.push_back({ms, name, *value});
    }
  }
}

}  // namespace mlbuild
