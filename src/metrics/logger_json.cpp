#include <optional>

#include "metrics/logger_formats.h"
#include "metrics/metrics_reader.h"
#include "metrics/python_json.h"

namespace mlbuild {

LoggerFile parse_metrics_json(std::string_view bytes) {
  MetricsReader reader(MetricsReader::kMostValues, "it");
  reader.feed(bytes);
  reader.finish();
  LoggerFile file;
  file.problem = reader.problem();
  file.unfinished = reader.unreadable();
  if (reader.history().size() > reader.latest().size()) {
    file.points = reader.history().list();
  } else {
    file.summary = reader.latest();
  }
  return file;
}

LoggerFile resume_metrics_json(std::string_view bytes, LoggerCursor& cursor) {
  LoggerFile file = parse_metrics_json(bytes);
  if (!file.problem.empty()) {
    bytes = whole_lines(bytes);
    file = parse_metrics_json(bytes);
  }
  if (!file.problem.empty()) {
    return {};
  }
  // Until a name comes twice, the file may be a summary that is rewritten, so it is read from its start.
  if (cursor.offset > 0 || !file.points.empty()) {
    std::ranges::move(std::exchange(file.summary, {}), std::back_inserter(file.points));
    cursor.offset += bytes.size();
  }
  return file;
}

LoggerFile parse_trainer_state(std::string_view bytes) {
  LoggerFile file;
  nlohmann::json state = parse_python_json(bytes);
  if (!state.is_object() || !state["log_history"].is_array()) {
    file.problem = state.is_discarded() ? "it is not whole JSON" : "it has no list `log_history`";
    return file;
  }
  for (const nlohmann::json& entry : state["log_history"]) {
    if (!entry.is_object()) {
      continue;
    }
    const int64_t step = step_of(entry.contains("step") ? json_number(entry["step"]) : std::nullopt);
    for (const auto& [name, value] : entry.items()) {
      if (const std::optional<double> number = json_number(value); number && name != "step") {
        file.points.push_back({name, *number, step});
      }
    }
  }
  if (const std::optional<double> best = json_number(state["best_metric"])) {
    file.summary.push_back({"best_metric", *best});
  }
  return file;
}

}  // namespace mlbuild
