#include "engine/live_record.h"

#include <set>

#include "base/encoding.h"

namespace mlbuild {

std::optional<RunProgress> LiveRecord::take(const Progress& progress, int64_t ms) {
  RunProgress changes;
  take_metrics(progress, changes);
  take_times(ms, changes);
  if (!progress.usage.empty() &&
      std::exchange(last_sample_ms_, progress.usage[0].ms) != progress.usage[0].ms) {
    take_usage(progress.usage, ms, changes);
  }
  const bool has_news = changes.latest || !changes.points.empty() || !changes.usage.empty();
  return has_news ? std::optional(std::move(changes)) : std::nullopt;
}

void LiveRecord::take_metrics(const Progress& progress, RunProgress& changes) {
  std::set<std::string_view> with_points;
  const auto add = [&](const Metric& point) {
    with_points.insert(point.name);
    // Thinning moves the points that the lineage has already.
    if (const std::optional<size_t> place = history_.add(point); place && history_.thinning().empty()) {
      changes.points.emplace_back(*place, point);
    }
  };
  std::ranges::for_each(progress.points, add);
  if (progress.latest.empty() || encode(progress.latest) == encode(latest_)) {
    return;
  }
  // From a cluster, only the last values come.
  for (const Metric& metric : progress.latest) {
    const Metric* earlier = find_named(latest_, metric.name);
    if (!with_points.contains(metric.name) && (earlier == nullptr || encode(*earlier) != encode(metric))) {
      add(metric);
    }
  }
  changes.latest = latest_ = progress.latest;
}

/// Times are recorded ever more rarely, so that a run of days has some hundreds for each metric.
void LiveRecord::take_times(int64_t ms, RunProgress& changes) {
  std::map<std::string_view, int64_t> steps;
  for (const auto& [position, point] : changes.points) {
    const int64_t count = ++timings_[point.name].values;
    steps[point.name] = point.step != Metric::kNoStep ? point.step : count;
  }
  for (const auto& [name, step] : steps) {
    if (Timing& timing = timings_[std::string(name)]; ms >= timing.next_ms) {
      timing.next_ms = ms + std::max<int64_t>(500, ms / 50);
      changes.step_times.push_back({std::string(name), ms, step});
    }
  }
}

void LiveRecord::Samples::add(const Samples& other) {
  sum += other.sum;
  most = std::max(most, other.most);
  count += other.count;
}

LiveRecord::Usage::iterator LiveRecord::add_samples(int64_t ms, const std::string& name,
                                                    const Samples& samples) {
  const auto entry = usage_.try_emplace({ms - ms % interval_ms_, name}).first;
  entry->second.add(samples);
  return entry;
}

void LiveRecord::take_usage(const std::vector<UsagePoint>& sample, int64_t ms, RunProgress& changes) {
  const auto give = [&](const Usage::value_type& entry) {
    UsagePoint& point = changes.usage.emplace_back(UsagePoint{entry.first.first, entry.first.second});
    point.value = point.is_in_bytes() ? entry.second.most : entry.second.sum / entry.second.count;
  };
  while (ms / interval_ms_ >= kMostUsageTimes) {
    interval_ms_ *= 2;
    changes.replaces_usage = true;
  }
  if (changes.replaces_usage) {
    for (const auto& [key, samples] : std::exchange(usage_, {})) {
      add_samples(key.first, key.second, samples);
    }
    std::ranges::for_each(usage_, give);
  }
  for (const UsagePoint& point : sample) {
    give(*add_samples(ms, point.name, {point.value, point.value, 1}));
  }
}

}  // namespace mlbuild
