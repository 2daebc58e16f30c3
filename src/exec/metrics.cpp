#include "exec/metrics.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/units.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

constexpr size_t kLongestLine = kMiB;
constexpr size_t kMostValues = 5'000'000;
constexpr int kDeepest = 8;

/// Python writes NaN and Infinity bare, and printf writes nan and inf. JSON has neither, so they become
/// strings.
std::string quote_special_numbers(std::string_view line) {
  std::string quoted;
  bool in_string = false;
  for (size_t at = 0; at < line.size();) {
    size_t length = in_string && line[at] == '\\' ? 2 : 1;
    in_string = in_string != (line[at] == '"');
    if (!in_string) {
      length = std::max<size_t>(1, std::min(line.find_first_not_of("-NaInfity", at), line.size()) - at);
    }
    const std::string_view piece = line.substr(at, length);
    quoted += length >= 3 && parse_number(piece) ? quote(piece) : std::string(piece);
    at += length;
  }
  return quoted;
}

std::optional<double> number_in(const Json& value) {
  if (value.is_string()) {
    return parse_number(value.get_ref<const std::string&>());
  }
  if (value.is_null()) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  if (value.is_boolean()) {
    return value.get<bool>() ? 1 : 0;
  }
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

/// Nested objects give names such as `val.loss`.
void collect(const Json& object, const std::string& prefix, int64_t step, int depth, Metrics& found) {
  for (const auto& [key, value] : object.items()) {
    if (value.is_object() && depth < kDeepest) {
      collect(value, prefix + key + ".", step, depth + 1, found);
    } else if (const std::optional<double> number = number_in(value);
               number && (depth > 0 || key != "step")) {
      found.push_back({prefix + key, *number, step});
    }
  }
}

}  // namespace

void MetricsReader::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t end = bytes.find('\n');
    pending_.append(bytes.substr(0, end));
    if (pending_.size() > kLongestLine) {
      throw failure(fmt::format("line {} of $MLBUILD_METRICS is longer than the limit of {}", lines_ + 1,
                                size_text(kLongestLine)));
    }
    if (end == std::string_view::npos) {
      return;
    }
    bytes.remove_prefix(end + 1);
    finish();
  }
}

void MetricsReader::finish() {
  ++lines_;
  if (!trim(pending_).empty()) {
    read_line(pending_);
  }
  pending_.clear();
}

void MetricsReader::read_line(std::string_view line) {
  Json object = Json::parse(line, nullptr, false);
  if (object.is_discarded()) {
    object = Json::parse(quote_special_numbers(line), nullptr, false);
  }
  if (!object.is_object()) {
    if (problem_.empty()) {
      problem_ = fmt::format(
          "line {} of $MLBUILD_METRICS is not a JSON object such as {{\"loss\": 0.2}}, and is ignored",
          lines_);
    }
    return;
  }
  const double reported = object.contains("step") ? number_in(object["step"]).value_or(-1) : -1;
  const int64_t step = reported >= 0 && reported < 9e18 ? static_cast<int64_t>(reported) : Metric::kNoStep;
  last_step_ = step != Metric::kNoStep ? step : last_step_;
  Metrics found;
  collect(object, "", step, 0, found);
  for (Metric& metric : found) {
    add(std::move(metric));
  }
}

void MetricsReader::add(Metric metric) {
  Series& series = series_[metric.name];
  series.last = metric;
  if (metric.step != Metric::kNoStep) {
    const auto [place, is_new] = series.places.try_emplace(metric.step, history_.size());
    if (!is_new) {
      history_[place->second].value = metric.value;
      return;
    }
  }
  if (history_.size() == kMostValues) {
    throw failure(fmt::format("the step reported more than the limit of {} metric values", kMostValues));
  }
  history_.push_back(std::move(metric));
}

Metrics MetricsReader::latest() const {
  Metrics last;
  for (const auto& [name, series] : series_) {
    last.push_back(series.last);
  }
  return last;
}

std::string metric_lines(const Metrics& metrics) {
  std::string lines;
  for (const Metric& metric : metrics) {
    lines += fmt::format("{{\"step\": {}, {}: \"{}\"}}\n", metric.step, quote(metric.name), metric.value);
  }
  return lines;
}

}  // namespace mlbuild
