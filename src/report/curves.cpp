#include "report/curves.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>

namespace mlbuild {
namespace {

void add_point(CurveBucket& bucket, const CurvePoint& point) {
  bucket.step += point.step;
  bucket.mean += point.value;
  bucket.low = std::min(bucket.low, point.value);
  bucket.high = std::max(bucket.high, point.value);
  ++bucket.count;
}

/// A float has more digits than a chart can show, and is shorter to write.
float for_chart(double value) {
  constexpr double kLargest = 1e38;
  return static_cast<float>(std::clamp(value, -kLargest, kLargest));
}

}  // namespace

std::vector<CurveBucket> bucket_curve(std::span<const CurvePoint> points, const CurveWindow& window) {
  double first = HUGE_VAL;
  double last = -HUGE_VAL;
  for (const CurvePoint& point : points) {
    first = std::min(first, point.step);
    last = std::max(last, point.step);
  }
  first = std::max(first, window.from);
  last = std::min(last, window.to);
  const double scale = last > first ? static_cast<double>(window.width - 1) / (last - first) : 0;
  std::vector<CurveBucket> buckets(window.width + 2);
  for (const CurvePoint& point : points) {
    if (!std::isfinite(point.value)) {
      continue;
    }
    if (point.step >= first && point.step <= last) {
      add_point(buckets[1 + static_cast<size_t>((point.step - first) * scale)], point);
      continue;
    }
    CurveBucket& side = point.step < first ? buckets.front() : buckets.back();
    if (side.count == 0 || std::abs(point.step - first) < std::abs(side.step - first)) {
      side = {};
      add_point(side, point);
    }
  }
  std::erase_if(buckets, [](const CurveBucket& bucket) { return bucket.count == 0; });
  for (CurveBucket& bucket : buckets) {
    bucket.step /= bucket.count;
    bucket.mean /= bucket.count;
  }
  return buckets;
}

std::string curve_json(sqlite::Database& database, RunNumber run, const std::string& name,
                       const CurveWindow& window) {
  const std::vector<CurvePoint> points = read_curve(database, run, name);
  fmt::memory_buffer json;
  const auto out = fmt::appender(json);
  const auto broken =
      std::ranges::find_if(points, [](const CurvePoint& point) { return !std::isfinite(point.value); });
  fmt::format_to(out, R"({{"run":{},"last":{},"broken":{},"buckets":[)", run,
                 points.empty() ? 0 : points.back().step,
                 broken == points.end() ? "null" : fmt::to_string(broken->step));
  std::string_view comma;
  for (const CurveBucket& bucket : bucket_curve(points, window)) {
    fmt::format_to(out, FMT_COMPILE("{}{},{},{},{}"), std::exchange(comma, ","),
                   std::round(bucket.step * 2) / 2, for_chart(bucket.low), for_chart(bucket.high),
                   for_chart(bucket.mean));
  }
  json.append(std::string_view(R"(],"times":[)"));
  comma = {};
  for (const CurvePoint& time : read_step_times(database, run, name)) {
    fmt::format_to(out, "{}{},{}", std::exchange(comma, ","), time.step, time.value);
  }
  return fmt::to_string(json) + "]}";
}

}  // namespace mlbuild
