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

std::string line_of(const Strings& row) {
  return join(transformed(row, cell), ",") + "\r\n";
}

/// A string without its quotes, and other JSON as it is.
std::string param_text(const std::string& json) {
  const std::optional<Value> value = Value::from_json(json);
  return value && value->type == Value::Type::String ? value->text : json;
}

}  // namespace

std::string runs_csv(const std::vector<StoredRun>& runs) {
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
  std::string csv = line_of(header);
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
      row.push_back(param == run.params.end() ? "" : param_text(param->second));
    }
    for (const std::string& name : metrics) {
      const auto metric = std::ranges::find(result.metrics, name, &Metric::name);
      row.push_back(metric == result.metrics.end() ? "" : fmt::format("{}", metric->value));
    }
    if (is_annotated) {
      row.insert(row.end(), {join(run.tags, " "), run.note});
    }
    csv += line_of(row);
  }
  return csv;
}

}  // namespace mlbuild
