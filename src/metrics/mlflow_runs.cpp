#include "metrics/mlflow_runs.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <tuple>

#include "action/credentials.h"
#include "base/path.h"
#include "base/units.h"
#include "metrics/logged_metrics.h"
#include "metrics/metrics_reader.h"
#include "os/fs/files.h"
#include "os/libraries/sqlite.h"

namespace mlbuild {
namespace {

constexpr int64_t kNeverEnded = std::numeric_limits<int64_t>::max();

struct Run {
  std::string name;
  std::string parent;  ///< The id of the run that it is nested in.
  int64_t started_ms = 0;
  int64_t ended_ms = kNeverEnded;
  Metrics points;
  std::vector<Fact> params;

  bool is_since(int64_t since_ms) const {
    return (ended_ms == kNeverEnded ? started_ms : ended_ms) >= since_ms;
  }
};

/// By id, so that the copy of a store adds nothing.
using Runs = std::map<std::string, Run>;

/// SQLite would change a database that has a write-ahead log. MLflow makes none.
bool is_plain_sqlite(const std::string& path) {
  constexpr std::string_view kMark{"SQLite format 3\0", 16};
  constexpr size_t kWriteVersion = 18;
  std::string header(kWriteVersion + 1, '\0');
  const Descriptor file = try_open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  return read(file.get(), header.data(), header.size()) == std::ssize(header) && header.starts_with(kMark) &&
         header[kWriteVersion] == 1;
}

void read_database(const std::string& path, int64_t since_ms, MlflowCursor* cursor, Runs& runs) {
  if (!is_plain_sqlite(path)) {
    return;
  }
  using Mode = sqlite::Database::Mode;
  const FileStatus before = link_status_of(path);
  sqlite::Database database(path, cursor != nullptr ? Mode::Unlocked : Mode::Existing);
  if (!database.value<int64_t>("SELECT 1 FROM sqlite_master WHERE name = 'latest_metrics'")) {
    return;
  }
  sqlite::Rows rows = database.query(
      "SELECT run_uuid, name, (SELECT value FROM tags WHERE tags.run_uuid = runs.run_uuid AND "
      "key = 'mlflow.parentRunId'), start_time, coalesce(end_time, ?) FROM runs",
      {kNeverEnded});
  std::string id;
  for (Run run; rows.next(id, run.name, run.parent, run.started_ms, run.ended_ms); run = {}) {
    if (!run.is_since(since_ms)) {
      continue;
    }
    sqlite::Rows metrics = database.query(
        "SELECT key, iif(is_nan, NULL, value), step, rowid FROM metrics WHERE run_uuid = ? AND rowid > ? "
        "ORDER BY step, timestamp, rowid",
        {id, cursor != nullptr ? (*cursor)[id] : 0});
    int64_t row = 0;
    for (Metric point; metrics.next(point.name, point.value, point.step, row);) {
      run.points.push_back(point);
      if (cursor != nullptr) {
        (*cursor)[id] = std::max((*cursor)[id], row);
      }
    }
    sqlite::Rows params = database.query("SELECT key, value FROM params WHERE run_uuid = ?", {id});
    run.params = params.all(&Fact::name, &Fact::value);
    runs[id] = run;
  }
  if (cursor != nullptr && link_status_of(path) != before) {
    throw failure("it changed while it was read");
  }
}

/// The text of each file below a folder, by its path from there. A name with a slash makes a folder.
/// With a cursor, only the whole lines after it.
std::vector<Fact> files_below(const std::string& top, MlflowCursor* cursor = nullptr,
                              const std::string& folder = "") {
  std::vector<Fact> files;
  if (!link_status_of(top).is_folder()) {
    return files;
  }
  for (const FolderEntry& entry : list_folder(join_path(top, folder))) {
    const std::string path = join_path(folder, entry.name);
    if (entry.type == FolderEntry::Type::Folder) {
      std::ranges::move(files_below(top, cursor, path), std::back_inserter(files));
    } else if (entry.type == FolderEntry::Type::File && cursor != nullptr) {
      int64_t& offset = (*cursor)[join_path(top, path)];
      const Descriptor file = open_file(join_path(top, path), O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
      lseek(file.get(), offset, SEEK_SET);
      files.push_back({path, std::string(whole_lines(read_all(file, path)))});
      offset += std::ssize(files.back().value);
    } else if (entry.type == FolderEntry::Type::File) {
      files.push_back({path, read_file(join_path(top, path))});
    }
  }
  return files;
}

void read_run_folder(const std::string& folder, int64_t since_ms, MlflowCursor* cursor, Runs& runs) {
  const std::string meta = read_file(folder + "/meta.yaml");
  const auto time_in_meta = [&](std::string_view key, int64_t otherwise) {
    for (const std::string_view line : split(meta, '\n')) {
      if (const int64_t time = line.starts_with(key) ? step_of(parse_number(line.substr(key.size()))) : -1;
          time >= 0) {
        return time;
      }
    }
    return otherwise;
  };
  Run run{.started_ms = time_in_meta("start_time:", 0), .ended_ms = time_in_meta("end_time:", kNeverEnded)};
  if (!run.is_since(since_ms)) {
    return;
  }
  const std::vector<Fact> tags = files_below(folder + "/tags");
  for (const auto& [member, tag] :
       {std::pair(&run.name, "mlflow.runName"), {&run.parent, "mlflow.parentRunId"}}) {
    const Fact* found = find_named(tags, tag);
    *member = found != nullptr ? found->value : "";
  }
  run.params = files_below(folder + "/params");
  for (const Fact& metric : files_below(folder + "/metrics", cursor)) {
    // A line is a time, a value and a step.
    for (const std::string_view line : split(trim(metric.value), '\n')) {
      const std::vector<std::string_view> words = split(trim(line), ' ');
      const std::optional<double> value = words.size() >= 3 ? parse_number(words[1]) : std::nullopt;
      if (!value) {
        throw failure(fmt::format("its metric {} has the line {}", quote(metric.name), quote(line)));
      }
      run.points.push_back({metric.name, *value, step_of(parse_number(words[2]))});
    }
  }
  std::ranges::stable_sort(run.points, {}, &Metric::step);
  runs[std::string(file_name(folder))] = std::move(run);
}

/// MLflow gives step 0 to a metric that was logged without one.
void drop_default_steps(Metrics& points) {
  std::set<std::string> with_steps;
  for (const Metric& point : points) {
    if (point.step > 0) {
      with_steps.insert(point.name);
    }
  }
  for (Metric& point : points) {
    point.step = point.step >= 0 && with_steps.contains(point.name) ? point.step : Metric::kNoStep;
  }
}

/// Runs of one name, or of none, are no repeats if their params differ. This adds to their names the params
/// that tell them apart, such as fold_0. Those with short values come first, as scores are logged as params
/// too.
void name_by_params(const std::vector<FoundLog*>& namesakes, const Runs& runs) {
  constexpr size_t kLongestValue = 16;
  std::map<std::string, Strings> values;
  for (const FoundLog* log : namesakes) {
    for (const Fact& param : runs.at(log->run).params) {
      if (!contains(values[param.name], param.value)) {
        values[param.name].push_back(param.value);
      }
    }
  }
  std::erase_if(values, [](const auto& entry) { return entry.second.size() < 2; });
  std::set<std::pair<size_t, std::string>> by_length;
  for (const auto& [name, texts] : values) {
    by_length.emplace(std::ranges::max(texts, {}, &std::string::size).size(), name);
  }
  const auto distinct = [](const Strings& names) { return std::set(names.begin(), names.end()).size(); };
  Strings names(namesakes.size(), namesakes[0]->content.run_name);
  for (const auto& [length, name] : by_length) {
    Strings longer = names;
    const Strings& texts = values.at(name);
    for (size_t i = 0; i < names.size(); ++i) {
      if (const Fact* param = find_named(runs.at(namesakes[i]->run).params, name)) {
        const std::string value =
            length <= kLongestValue ? Masker().text(name, param->value)
                                    : std::to_string(std::ranges::find(texts, param->value) - texts.begin());
        longer[i] = join_path(names[i], fmt::format("{}_{}", name, value));
      }
    }
    if (distinct(longer) > distinct(names)) {
      names = std::move(longer);
    }
  }
  for (size_t i = 0; i < names.size(); ++i) {
    namesakes[i]->content.run_name = names[i];
  }
}

/// Scripts log scores as params too, so where named runs differ in one, each keeps its own.
std::vector<Fact> merge_params(const std::vector<FoundLog>& logs, const Runs& runs) {
  std::map<std::string, std::set<std::string>> values;
  std::map<std::string, std::set<std::string>> run_names;
  std::set<std::string> parents;
  for (const FoundLog& log : logs) {
    parents.insert(runs.at(log.run).parent);
    for (const Fact& param : runs.at(log.run).params) {
      values[param.name].insert(param.value);
      run_names[param.name].insert(log.content.run_name);
    }
  }
  std::vector<Fact> params;
  for (const FoundLog& log : logs) {
    for (const Fact& param : runs.at(log.run).params) {
      const bool is_its_own =
          !parents.contains(log.run) && values[param.name].size() > 1 && run_names[param.name].size() > 1;
      put_named(params, {join_path(is_its_own ? log.content.run_name : "", param.name), param.value});
    }
  }
  return params;
}

}  // namespace

bool may_be_database(std::string_view file_name) {
  return file_name.ends_with(".db") || file_name.ends_with(".sqlite") || file_name.ends_with(".sqlite3");
}

bool is_mlflow_run(const std::string& folder) {
  constexpr size_t kIdLength = 32;
  const std::string_view name = file_name(folder);
  return name.size() == kIdLength && name.find_first_not_of("0123456789abcdef") == std::string_view::npos &&
         link_status_of(folder + "/meta.yaml").is_file();
}

MlflowRuns read_mlflow_runs(const Strings& stores, int64_t since_ms, MlflowCursor* cursor) {
  MlflowRuns found;
  Runs runs;
  for (const std::string& store : stores) {
    try {
      (link_status_of(store).is_folder() ? read_run_folder : read_database)(store, since_ms, cursor, runs);
    } catch (const Error& error) {
      found.problems.push_back(replace_all(error.what(), parent_path(store), "..."));
    }
  }
  for (auto& [id, run] : runs) {
    drop_default_steps(run.points);
    const auto parent = runs.find(run.parent);
    found.logs.push_back({.logger = Logger::Mlflow,
                          .path = id,
                          .run = id,
                          .content = {.points = std::move(run.points), .run_name = run.name},
                          .parent_name = parent != runs.end() ? parent->second.name : ""});
  }
  // A parent may end in the same millisecond as its child.
  std::ranges::sort(found.logs, {}, [&](const FoundLog& log) {
    const Run& run = runs.at(log.run);
    return std::tuple(run.ended_ms, run.parent.empty(), run.started_ms);
  });
  drop_generated_names(found.logs);
  std::map<std::pair<std::string, std::string>, std::vector<FoundLog*>> by_name;
  for (FoundLog& log : found.logs) {
    by_name[{log.parent_name, log.content.run_name}].push_back(&log);
  }
  for (const auto& [name, namesakes] : by_name) {
    name_by_params(namesakes, runs);
  }
  found.params = merge_params(found.logs, runs);
  return found;
}

}  // namespace mlbuild
