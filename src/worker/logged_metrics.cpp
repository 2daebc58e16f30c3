#include "worker/logged_metrics.h"

#include <algorithm>
#include <array>
#include <bit>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

#include "base/path.h"

namespace mlbuild {
namespace {

/// What one run of one logger says of one metric.
struct Series {
  std::string name;
  std::string run;
  Metrics points;
  std::optional<Metric> stated;
  bool is_repeated = false;
};

/// DVC and $MLBUILD_METRICS write train.loss where loggers write train/loss.
std::string identity(std::string_view name) {
  return replace_all(name, "/", ".");
}

bool is_bookkeeping(const Metric& metric) {
  constexpr std::array<std::string_view, 13> kNames{"",
                                                    "step",
                                                    "epoch",
                                                    "global_step",
                                                    "timestamp",
                                                    "total_flos",
                                                    "train/epoch",
                                                    "train/total_flos",
                                                    "train/global_step",
                                                    "trainer/global_step",
                                                    "Epoch",
                                                    "Step",
                                                    "iteration"};
  constexpr std::array<std::string_view, 4> kTimings{"runtime", "samples_per_second", "steps_per_second",
                                                     "model_preparation_time"};
  const std::string_view name = metric.name;
  // Lightning logs this so that TensorBoard shows the hyperparameters.
  if (std::ranges::find(kNames, name) != kNames.end() || (name == "hp_metric" && metric.value == -1)) {
    return true;
  }
  for (const std::string_view phase : {"train/train_", "train_", "eval_", "eval/", "test_", "test/"}) {
    if (name.starts_with(phase) && std::ranges::find(kTimings, name.substr(phase.size())) != kTimings.end()) {
      return true;
    }
  }
  return false;
}

std::string without_digits(std::string_view text) {
  std::string rest(text);
  std::erase_if(rest, [](char letter) { return letter >= '0' && letter <= '9'; });
  return rest;
}

/// The folders of a run's path, less those that are only a number or a time.
Strings named_folders(std::string_view run) {
  Strings folders;
  for (const std::string_view folder : split(run, '/')) {
    if (folder.find_first_not_of("0123456789.-_:") != std::string_view::npos) {
      folders.emplace_back(folder);
    }
  }
  return folders;
}

/// Folders that differ only in their numbers, as version_0 and version_1 do, hold repeats of one run. Others,
/// such as train and validation, hold different things.
std::string role_of(Logger logger, const std::string& run) {
  return logger == Logger::Wandb ? "" : without_digits(join(named_folders(run), "/"));
}

bool starts_with(const Metrics& whole, const Metrics& part) {
  return part.size() <= whole.size() &&
         std::equal(part.begin(), part.end(), whole.begin(), [](const Metric& one, const Metric& other) {
           return one.name == other.name && one.step == other.step &&
                  std::bit_cast<uint64_t>(one.value) == std::bit_cast<uint64_t>(other.value);
         });
}

/// Whether `part` is a copy of `whole`, or of an earlier state of it. A repeat of a run is no copy.
bool is_copy(const FoundLog& part, const FoundLog& whole) {
  const Metrics& points = part.content.points;
  const bool is_earlier = !points.empty() && points.size() < whole.content.points.size();
  return starts_with(whole.content.points, points) &&
         (is_earlier || starts_with(whole.content.summary, part.content.summary)) &&
         (part.run == whole.run || role_of(part.logger, part.run) != role_of(whole.logger, whole.run));
}

void drop_copies(std::vector<FoundLog>& logs) {
  std::map<std::string_view, std::vector<FoundLog*>> by_name;
  for (FoundLog& log : logs) {
    by_name[file_name(log.path)].push_back(&log);
  }
  for (const auto& [name, namesakes] : by_name) {
    for (FoundLog* log : namesakes) {
      if (std::ranges::any_of(namesakes,
                              [&](const FoundLog* other) { return other != log && is_copy(*log, *other); })) {
        log->content = {};
      }
    }
  }
}

/// Puts before each name the folders that tell its run from the others.
void name_by_folder(std::vector<Series>& namesakes) {
  std::vector<Strings> paths;
  paths.reserve(namesakes.size());
  for (const Series& series : namesakes) {
    paths.push_back(named_folders(series.run));
  }
  for (int end = 0; end < 2; ++end) {
    const auto ends_alike = [&](const Strings& path) {
      return !path.empty() && without_digits(path.back()) == without_digits(paths[0].back());
    };
    while (std::ranges::all_of(paths, ends_alike)) {
      for (Strings& path : paths) {
        path.pop_back();
      }
    }
    for (Strings& path : paths) {
      std::ranges::reverse(path);
    }
  }
  for (size_t i = 0; i < paths.size(); ++i) {
    namesakes[i].name = join_path(join(paths[i], "/"), namesakes[i].name);
  }
}

/// Takes the metrics out of one logger's files.
std::vector<Series> series_of(Logger logger, std::vector<FoundLog>& logs) {
  std::map<std::string, std::map<std::string, Series>> by_name_and_role;
  for (FoundLog& log : logs) {
    if (log.logger != logger) {
      continue;
    }
    const std::string role = role_of(logger, log.run);
    const auto series_for = [&](const Metric& metric) -> Series& {
      Series& series = by_name_and_role[identity(metric.name)][role];
      if (series.name.empty() || series.run != log.run) {
        series = {metric.name, log.run, {}, std::nullopt, !series.name.empty()};
      }
      return series;
    };
    std::erase_if(log.content.points, is_bookkeeping);
    std::erase_if(log.content.summary, is_bookkeeping);
    for (Metric& point : std::exchange(log.content.points, {})) {
      Series& series = series_for(point);
      series.points.push_back(std::move(point));
    }
    for (const Metric& metric : log.content.summary) {
      series_for(metric).stated = metric;
    }
  }
  std::vector<Series> all;
  for (auto& [name, by_role] : by_name_and_role) {
    std::vector<Series> namesakes;
    for (auto& [role, series] : by_role) {
      namesakes.push_back(std::move(series));
    }
    if (namesakes.size() > 1) {
      name_by_folder(namesakes);
    }
    std::ranges::move(namesakes, std::back_inserter(all));
  }
  return all;
}

/// What transformers calls a metric when it hands it to another logger.
std::string forwarded_name(const std::string& name) {
  for (const std::string_view phase : {"eval_", "test_"}) {
    if (name.starts_with(phase)) {
      return join_path(phase.substr(0, phase.size() - 1), name.substr(phase.size()));
    }
  }
  return "train/" + name;
}

LoggedSeries finish(Series series) {
  // TensorBoard gives step 0 to a value that was logged without one.
  const bool has_steps =
      series.points.size() == 1 ||
      std::ranges::any_of(series.points, [](const Metric& point) { return point.step > 0; });
  if (series.points.empty() && series.stated) {
    series.points.push_back(*series.stated);
  }
  for (Metric& point : series.points) {
    point.name = series.name;
    point.step = has_steps ? point.step : Metric::kNoStep;
  }
  Metric last = series.points.back();
  last.value = series.stated.value_or(last).value;
  return {std::move(last), std::move(series.points)};
}

}  // namespace

LoggedMetrics merge_logs(std::vector<FoundLog> logs, const Metrics& reported) {
  drop_copies(logs);
  std::map<std::string, Series> chosen;
  std::map<std::string, std::string> aliases;
  for (const Logger logger :
       {Logger::Transformers, Logger::Lightning, Logger::DvcLive, Logger::Wandb, Logger::TensorBoard}) {
    for (Series& series : series_of(logger, logs)) {
      std::string key = identity(series.name);
      if (logger == Logger::Transformers) {
        aliases[identity(forwarded_name(series.name))] = key;
      } else if (aliases.contains(key)) {
        key = aliases.at(key);
      }
      if (const auto earlier = chosen.find(key); earlier == chosen.end()) {
        chosen.emplace(key, std::move(series));
      } else if (series.points.size() > earlier->second.points.size()) {
        series.name = earlier->second.name;
        earlier->second = std::move(series);
      }
    }
  }
  for (const Metric& metric : reported) {
    chosen.erase(identity(metric.name));
  }
  LoggedMetrics merged;
  for (auto& [key, series] : chosen) {
    series.name = printable(series.name);
    if (series.is_repeated) {
      merged.repeated.push_back(series.name);
    }
    merged.series.push_back(finish(std::move(series)));
  }
  return merged;
}

}  // namespace mlbuild
