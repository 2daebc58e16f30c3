#include "metrics/logged_metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <iterator>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "base/path.h"

namespace mlbuild {
namespace {

/// What one run of one logger says of one metric.
struct Series {
  std::string name;
  std::string run;
  Strings folders;  ///< As `folders_of` gives them.
  Metrics points;
  std::optional<Metric> stated;
  bool is_repeated = false;
  bool is_unfinished = false;
  size_t omitted = 0;

  size_t length() const { return omitted + points.size(); }
};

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

/// Whether the text starts as the shape does, in which 9 stands for a digit, a for a letter and - for a
/// separator.
bool has_shape(std::string_view text, std::string_view shape) {
  return text.size() >= shape.size() &&
         std::ranges::equal(shape, text.substr(0, shape.size()), [](char wanted, unsigned char letter) {
           return wanted == '9'   ? std::isdigit(letter) != 0
                  : wanted == 'a' ? std::isalpha(letter) != 0
                                  : contains("-_:.T ", std::string(1, static_cast<char>(letter)));
         });
}

/// A folder's name without what a logger puts there to tell repeats apart: Lightning's version_N, or the
/// time.
std::string without_run_number(std::string_view folder) {
  // The longest come first.
  constexpr std::array<std::string_view, 6> kTimes{"9999-99-99-99-99-99-999999",
                                                   "9999-99-99-99-99-99",
                                                   "aaa99-99-99-99",
                                                   "99999999-999999",
                                                   "99999999999999",
                                                   "9999-99-99-99-99"};
  // TensorBoard's add_hparams names a folder by Python's time.time().
  if (without_digits(folder) == "version_" ||
      (without_digits(folder) == "." && has_shape(folder, "9999999999-9"))) {
    return "";
  }
  for (size_t at = 0; at < folder.size(); ++at) {
    for (const std::string_view shape : kTimes) {
      if ((at == 0 || has_shape(folder.substr(at - 1), "-")) && has_shape(folder.substr(at), shape)) {
        std::string_view rest = folder.substr(at + shape.size());
        rest.remove_prefix(has_shape(rest, "-9") && rest[0] == '.'  // A fraction of a second.
                               ? std::min(rest.find_first_not_of("0123456789", 1), rest.size())
                               : 0);
        const std::string_view before = folder.substr(0, at == 0 ? 0 : at - 1);
        return std::string(before).append(rest.substr(before.empty() && has_shape(rest, "-") ? 1 : 0));
      }
    }
  }
  return std::string(folder);
}

/// What the script chose to tell a run from its others: folders, and the run's name. Runs with the same are
/// repeats.
Strings folders_of(const FoundLog& log) {
  // W&B makes wandb/run-TIME-ID in the folder that it is given, and an MLflow run has only an id.
  const std::string_view place = log.logger == Logger::Mlflow  ? ""
                                 : log.logger == Logger::Wandb ? parent_path(log.run)
                                                               : log.run;
  std::string path = fmt::format("{}/{}/{}", place, log.parent_name, log.content.run_name);
  // Hydra divides its time between two folders. A date alone is the script's own, as in a backtest.
  constexpr std::string_view kDate = "9999-99-99";
  for (size_t at = path.find('/', kDate.size()); at != std::string::npos; at = path.find('/', at + 1)) {
    const std::string_view text = path;
    if (has_shape(text.substr(at - kDate.size()), kDate) && has_shape(text.substr(at + 1), "99-99-99")) {
      path[at] = '_';
    }
  }
  Strings folders;
  for (const std::string_view folder : split(path, '/')) {
    if (std::string name = without_run_number(folder); !name.empty()) {
      folders.push_back(std::move(name));
    }
  }
  return folders;
}

bool starts_with(const Metrics& whole, const Metrics& part) {
  return part.size() <= whole.size() &&
         std::equal(part.begin(), part.end(), whole.begin(), [](const Metric& one, const Metric& other) {
           return one.name == other.name && one.step == other.step &&
                  std::bit_cast<uint64_t>(one.value) == std::bit_cast<uint64_t>(other.value);
         });
}

/// Whether `part` is a copy of `whole`, or of an earlier state of it. Repeats of a run are no copies, nor
/// are folds that happen to score the same.
bool is_copy(const FoundLog& part, const FoundLog& whole) {
  const Metrics& points = part.content.points;
  const bool is_earlier = !points.empty() && points.size() < whole.content.points.size();
  return starts_with(whole.content.points, points) &&
         (is_earlier || starts_with(whole.content.summary, part.content.summary)) &&
         (part.run == whole.run ||
          without_digits(join(folders_of(part), "/")) != without_digits(join(folders_of(whole), "/")));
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
void name_by_folder(std::span<Series> namesakes) {
  for (int end = 0; end < 2; ++end) {
    const auto ends_alike = [&](const Series& series) {
      return !series.folders.empty() && series.folders.back() == namesakes[0].folders.back();
    };
    while (std::ranges::all_of(namesakes, ends_alike)) {
      for (Series& series : namesakes) {
        series.folders.pop_back();
      }
    }
    for (Series& series : namesakes) {
      std::ranges::reverse(series.folders);
    }
  }
  for (Series& series : namesakes) {
    series.name = join_path(join(series.folders, "/"), series.name);
  }
}

/// Takes the metrics out of one logger's files.
std::vector<Series> series_of(Logger logger, std::vector<FoundLog>& logs) {
  std::map<std::string, std::map<Strings, Series>> by_name_and_folders;
  for (FoundLog& log : logs) {
    if (log.logger != logger) {
      continue;
    }
    const Strings folders = folders_of(log);
    const auto series_for = [&](const Metric& metric) -> Series& {
      Series& series = by_name_and_folders[metric_identity(metric.name)][folders];
      if (series.name.empty() || series.run != log.run) {
        series = {metric.name, log.run, folders, {}, std::nullopt, !series.name.empty()};
      }
      series.is_unfinished = log.content.unfinished.contains(metric.name);
      return series;
    };
    // MLflow has only what the script chose to log.
    if (logger != Logger::Mlflow) {
      std::erase_if(log.content.points, is_bookkeeping);
      std::erase_if(log.content.summary, is_bookkeeping);
    }
    for (Metric& point : std::exchange(log.content.points, {})) {
      Series& series = series_for(point);
      if (const auto omitted = log.content.omitted.extract(point.name)) {
        series.omitted += omitted.mapped();
      }
      series.points.push_back(std::move(point));
    }
    for (const Metric& metric : log.content.summary) {
      series_for(metric).stated = metric;
    }
  }
  std::vector<Series> all;
  for (auto& [name, by_folders] : by_name_and_folders) {
    for (auto& [folders, series] : by_folders) {
      all.push_back(std::move(series));
    }
    if (by_folders.size() > 1) {
      name_by_folder(std::span(all).last(by_folders.size()));
    }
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
  return {std::move(last), std::move(series.points), series.is_unfinished, series.omitted};
}

}  // namespace

std::string metric_identity(std::string_view name) {
  return replace_all(name, "/", ".");
}

void drop_generated_names(std::vector<FoundLog>& logs) {
  std::map<std::string, std::set<std::string>> by_stem;
  for (const FoundLog& log : logs) {
    by_stem[without_digits(log.content.run_name)].insert(log.content.run_name);
  }
  for (FoundLog& log : logs) {
    for (std::string* name : {&log.content.run_name, &log.parent_name}) {
      const std::vector<std::string_view> words = split(*name, '-');
      const auto is_word = [](std::string_view word) {
        return word.find_first_not_of("abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
      };
      if (words.size() == 3 && is_word(words[0]) && is_word(words[1]) && without_digits(words[2]).empty() &&
          by_stem[without_digits(*name)].size() <= 1) {
        name->clear();
      }
    }
  }
}

bool has_numbered_folds(const std::vector<FoundLog>& logs) {
  std::map<std::pair<Logger, std::string>, std::set<Strings>> by_words;
  return std::ranges::any_of(logs, [&](const FoundLog& log) {
    std::string words = without_digits(log.logger == Logger::Wandb ? "" : log.run);
    std::erase_if(words, [](char letter) { return contains("/.-_:", {&letter, 1}); });
    std::set<Strings>& folds = by_words[{log.logger, words}];
    folds.insert(folders_of(log));
    return folds.size() > 1;
  });
}

LoggedMetrics merge_logs(std::vector<FoundLog> logs, const Metrics& reported) {
  drop_generated_names(logs);
  drop_copies(logs);
  std::map<std::string, Series> chosen;
  std::map<std::string, std::string> aliases;
  for (const Logger logger : {Logger::Transformers, Logger::Lightning, Logger::DvcLive, Logger::Wandb,
                              Logger::TensorBoard, Logger::Mlflow}) {
    for (Series& series : series_of(logger, logs)) {
      std::string key = metric_identity(series.name);
      if (logger == Logger::Transformers) {
        aliases[metric_identity(forwarded_name(series.name))] = key;
      } else if (aliases.contains(key)) {
        key = aliases.at(key);
      }
      if (const auto earlier = chosen.find(key); earlier == chosen.end()) {
        chosen.emplace(key, std::move(series));
      } else if (series.length() > earlier->second.length()) {
        series.name = earlier->second.name;
        earlier->second = std::move(series);
      }
    }
  }
  for (const Metric& metric : reported) {
    chosen.erase(metric_identity(metric.name));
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
