#include "metrics/live_loggers.h"

#include <algorithm>
#include <ctime>

namespace mlbuild {
namespace {

double thread_cpu_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

void append_part(LoggerFile& content, LoggerFile part) {
  std::ranges::move(part.points, std::back_inserter(content.points));
  content.summary = std::move(part.summary);
  if (!part.run_name.empty()) {
    content.run_name = std::move(part.run_name);
  }
}

/// Leaves a long file only its last point of each metric, so that a merge costs the same however long the
/// step has run.
void drop_merged_points(LoggerFile& content) {
  constexpr size_t kMostPoints = 1000;
  if (content.points.size() <= kMostPoints) {
    return;
  }
  std::map<std::string, Metric> last;
  for (Metric& point : std::exchange(content.points, {})) {
    const auto [entry, is_new] = last.try_emplace(point.name);
    content.omitted[point.name] += is_new ? 0 : 1;
    entry->second = std::move(point);
  }
  for (auto& [name, point] : last) {
    content.points.push_back(std::move(point));
  }
}

}  // namespace

void DutyCycle::run(const std::function<void()>& work) {
  const double now = steady_seconds();
  if (now >= due_) {
    // Not the time on the clock, as a busy machine would then put the work off for no gain.
    const double before = thread_cpu_seconds();
    work();
    due_ = now + (thread_cpu_seconds() - before) / fraction_;
  }
}

bool LiveLoggers::FollowedFile::read(const Strings& inputs, const LoggerPath& path) {
  const std::optional<std::string> bytes = file.read();
  if (!bytes) {
    return false;
  }
  const size_t start = file.offset();
  if (start != cursor.offset) {
    cursor = {};
  }
  LoggerFile part = resume_logger_file(inputs, path, *bytes, cursor);
  if (cursor.offset < start) {
    content = {};
    file.rewind();
    read(inputs, path);
    return true;
  }
  file.consume(std::string_view(*bytes).substr(0, cursor.offset - start));
  // A file that is being rewritten keeps its old content until it has some of the new.
  if (cursor.offset == start && part.points.empty() && part.summary.empty()) {
    return false;
  }
  if (start == 0) {
    content = {};
  }
  append_part(content, std::move(part));
  return true;
}

void LiveLoggers::Merged::update(std::vector<FoundLog> logs) {
  series.latest.clear();
  for (LoggedSeries& logged : merge_logs(std::move(logs), {}).series) {
    const size_t length = logged.omitted + logged.history.size();
    size_t& earlier = given[logged.last.name];
    // No point is given twice, even if its file is written anew.
    const size_t count = std::min(length - std::min(length, earlier), logged.history.size());
    std::move(logged.history.end() - static_cast<ptrdiff_t>(count), logged.history.end(),
              std::back_inserter(series.points));
    earlier = std::max(earlier, length);
    series.latest.push_back(std::move(logged.last));
  }
}

void LiveLoggers::look() {
  searching_.run([this] { find_files(); });
  reading_files_.run([this] { read_files(); });
  reading_mlflow_.run([this] { read_mlflow(); });
}

void LiveLoggers::find_files() {
  mlflow_stores_ = {mlflow_database_};
  Strings problems;
  paths_ = find_logger_files(search_, mlflow_stores_, problems);
}

void LiveLoggers::read_files() {
  std::map<std::string, FollowedFile> earlier = std::exchange(followed_, {});
  bool has_changed = false;
  for (const LoggerPath& path : paths_) {
    followed_.insert(earlier.extract(path.host_path));
    FollowedFile& followed =
        followed_.try_emplace(path.host_path, FollowedFile{GrowingFile(path.host_path)}).first->second;
    has_changed = followed.read(search_.inputs, path) || has_changed;
  }
  if (!has_changed) {
    return;
  }
  std::vector<FoundLog> logs;
  for (const LoggerPath& path : paths_) {
    LoggerFile& content = followed_.at(path.host_path).content;
    logs.push_back({path.logger, path.path, path.run, content});
    drop_merged_points(content);
  }
  files_.update(std::move(logs));
}

void LiveLoggers::read_mlflow() {
  std::vector<FileStatus> statuses =
      transformed(mlflow_stores_, [](const std::string& store) { return link_status_of(store); });
  if (statuses == mlflow_statuses_ && std::ranges::none_of(statuses, &FileStatus::is_folder)) {
    return;
  }
  MlflowCursor cursor = mlflow_cursor_;
  MlflowRuns runs = read_mlflow_runs(mlflow_stores_, since_ms_, &cursor);
  if (!runs.problems.empty()) {
    return;
  }
  mlflow_statuses_ = std::move(statuses);
  mlflow_cursor_ = std::move(cursor);
  for (FoundLog& log : runs.logs) {
    LoggerFile& content = mlflow_runs_[log.run];
    content.run_name.clear();
    append_part(content, std::move(log.content));
    log.content = content;
    drop_merged_points(content);
  }
  mlflow_.update(std::move(runs.logs));
}

}  // namespace mlbuild
