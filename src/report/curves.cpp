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

/// Whether floats, which are shorter to write, have all the digits that a chart and its labels show.
bool floats_suffice(const std::vector<CurveBucket>& buckets) {
  CurveBucket all;
  for (const CurveBucket& bucket : buckets) {
    all = {0, std::min(all.low, bucket.low), std::max(all.high, bucket.high)};
  }
  const double size = std::max(-all.low, all.high);
  return size < 1e6 && size > 1e-30 && all.high - all.low > size / 1000;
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
  const auto add = [&](double step, auto... values) {
    fmt::format_to(out, FMT_COMPILE("{}{},{},{},{}"), std::exchange(comma, ","), std::round(step * 2) / 2,
                   values...);
  };
  const std::vector<CurveBucket> buckets = bucket_curve(points, window);
  const bool is_coarse = floats_suffice(buckets);
  for (const auto& [step, low, high, mean, count] : buckets) {
    if (is_coarse) {
      add(step, static_cast<float>(low), static_cast<float>(high), static_cast<float>(mean));
    } else {
      add(step, low, high, std::clamp(mean, low, high));
    }
  }
  json.append(std::string_view(R"(],"times":[)"));
  comma = {};
  for (const CurvePoint& time : read_step_times(database, run, name)) {
    fmt::format_to(out, "{}{},{}", std::exchange(comma, ","), time.step, time.value);
  }
  return fmt::to_string(json) + "]}";
}

}  // namespace mlbuild
