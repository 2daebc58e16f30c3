#include "lineage/rows/curve_rows.h"

#include <cstring>

namespace mlbuild {
namespace {

constexpr size_t kShortestPackedHistory = 1000;
constexpr size_t kPointsInPart = 1 << 14;

/// Gives a metric's values their places on the curve.
class Stepper {
 public:
  /// Nothing for a value without a step after some with one, which is a summary.
  std::optional<CurvePoint> take(int64_t step, double value) {
    has_steps_ = has_steps_ || step != Metric::kNoStep;
    if (has_steps_ && step == Metric::kNoStep) {
      return std::nullopt;
    }
    return CurvePoint{static_cast<double>(has_steps_ ? step : ++count_), value};
  }

 private:
  bool has_steps_ = false;
  int64_t count_ = 0;
};

bool is_packed(sqlite::Database& database, RunNumber run) {
  return database.value<int64_t>("SELECT 1 FROM curve_part WHERE run = ?", {run}).has_value();
}

}  // namespace

void write_curves(sqlite::Database& database, RunNumber run, const MetricHistory& history) {
  if (history.size() < kShortestPackedHistory) {
    return;
  }
  struct Writing {
    Stepper stepper;
    std::vector<CurvePoint> points;
    int64_t parts = 0;
  };
  const auto flush = [&](const std::string& name, Writing& curve) {
    const std::string_view bytes(reinterpret_cast<const char*>(curve.points.data()),
                                 curve.points.size() * sizeof(CurvePoint));
    database.run("INSERT INTO curve_part VALUES (?, ?, ?, ?)",
                 {run, name, curve.parts++, sqlite::Blob{bytes}});
    curve.points.clear();
  };
  database.run("DELETE FROM curve_part WHERE run = ?", {run});
  std::map<std::string, Writing> curves;
  for (const Metric& metric : history) {
    Writing& curve = curves[metric.name];
    if (const std::optional<CurvePoint> point = curve.stepper.take(metric.step, metric.value)) {
      curve.points.push_back(*point);
    }
    if (curve.points.size() == kPointsInPart) {
      flush(metric.name, curve);
    }
  }
  for (auto& [name, curve] : curves) {
    if (!curve.points.empty()) {
      flush(name, curve);
    }
  }
}

Strings curve_names(sqlite::Database& database, RunNumber run) {
  if (is_packed(database, run)) {
    return database.column<std::string>(
        "SELECT name FROM curve_part WHERE run = ? AND position = 0 AND length(points) > ?",
        {run, static_cast<int64_t>(sizeof(CurvePoint))});
  }
  return database.column<std::string>(
      "SELECT name FROM metric WHERE run = ?1 AND "
      "(SELECT 1 FROM metric_point WHERE run = ?1 AND name = metric.name LIMIT 1 OFFSET 1)",
      {run});
}

std::vector<CurvePoint> read_curve(sqlite::Database& database, RunNumber run, const std::string& name) {
  std::vector<CurvePoint> points;
  if (is_packed(database, run)) {
    points.reserve(
        kPointsInPart *
        database.value<size_t>("SELECT count(*) FROM curve_part WHERE run = ? AND name = ?", {run, name})
            .value());
    sqlite::Rows rows = database.query(
        "SELECT points FROM curve_part WHERE run = ? AND name = ? ORDER BY position", {run, name});
    for (std::string bytes; rows.next(bytes);) {
      const size_t count = bytes.size() / sizeof(CurvePoint);
      points.resize(points.size() + count);
      std::memcpy(points.data() + points.size() - count, bytes.data(), count * sizeof(CurvePoint));
    }
    return points;
  }
  sqlite::Rows rows = database.query(
      "SELECT ifnull(step, ?), value FROM metric_point WHERE run = ? AND name = ? ORDER BY position",
      {Metric::kNoStep, run, name});
  Stepper stepper;
  for (Metric metric; rows.next(metric.step, metric.value);) {
    if (const std::optional<CurvePoint> point = stepper.take(metric.step, metric.value)) {
      points.push_back(*point);
    }
  }
  return points;
}

std::vector<CurvePoint> read_step_times(sqlite::Database& database, RunNumber run, const std::string& name) {
  return database
      .query("SELECT step, ms / 1000.0 FROM step_time WHERE run = ? AND name = ? ORDER BY ms", {run, name})
      .all(&CurvePoint::step, &CurvePoint::value);
}

}  // namespace mlbuild
