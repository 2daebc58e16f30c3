#include "lineage/runs_csv.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/units.h"
#include "base/value.h"

namespace mlbuild {
namespace {

std::string cell(const std::string& text) {
  const bool is_formula = text.find_first_of("=+-@\t\r") == 0 && !parse_number(text);
  const std::string safe = is_formula ? "'" + text : text;
  return safe.find_first_of(",\"\r\n") == std::string::npos ? safe
                                                            : '"' + replace_all(safe, "\"", "\"\"") + '"';
}

}  // namespace

std::string csv_line(const Strings& row) {
  return join(transformed(row, cell), ",") + "\r\n";
}

std::string csv_param(const std::string& json) {
  const std::optional<Value> value = Value::from_json(json);
  return value && value->type == Value::Type::String ? value->text : json;
}

std::string runs_csv(const std::vector<StoredRun>& runs, const std::map<RunNumber, int>& versions) {
  std::set<std::string> params;
  std::set<std::string> metrics;
  for (const StoredRun& run : runs) {
    for (const auto& [name, json] : run.params) {
      params.insert(name);
    }
    for (const Metric& metric : run.record.result.metrics) {
      metrics.insert(metric.name);
    }
  }
  Strings header{"run",     "id",   "label", "status",     "build",      "experiment", "started",
                 "seconds", "user", "host",  "git_commit", "git_branch", "git_state"};
  for (const std::string& name : params) {
    header.push_back("params." + name);
  }
  for (const std::string& name : metrics) {
    header.push_back("metrics." + name);
  }
  const bool is_annotated =
      std::ranges::any_of(runs, [](const StoredRun& run) { return !run.tags.empty() || !run.note.empty(); });
  if (is_annotated) {
    header.insert(header.end(), {"tags", "note"});
  }
  if (!versions.empty()) {
    header.emplace_back("code_data");
  }
  std::string csv = csv_line(header);
  for (const StoredRun& run : runs) {
    const RunRecord& record = run.record;
    const Result& result = record.result;
    Strings row{std::to_string(run.number),
                result.run,
                record.label,
                std::string(name_of(record.status)),
                run.build == 0 ? "" : std::to_string(run.build),
                run.experiment,
                time_text(record.started_ms),
                std::isnan(result.seconds) ? "" : fmt::format("{:.3f}", result.seconds),
                record.user,
                record.host,
                record.git.commit,
                record.git.branch,
                record.git.state};
    for (const std::string& name : params) {
      const auto param = run.params.find(name);
      row.push_back(param == run.params.end() ? "" : csv_param(param->second));
    }
    for (const std::string& name : metrics) {
      const auto metric = std::ranges::find(result.metrics, name, &Metric::name);
      row.push_back(metric == result.metrics.end() ? "" : fmt::format("{}", metric->value));
    }
    if (is_annotated) {
      row.insert(row.end(), {join(run.tags, " "), run.note});
    }
    if (!versions.empty()) {
      row.push_back(versions.contains(run.number) ? std::to_string(versions.at(run.number)) : "");
    }
    csv += csv_line(row);
  }
  return csv;
}

}  // namespace mlbuild
