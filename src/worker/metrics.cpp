#include "worker/metrics.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/units.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

constexpr size_t kLongestLine = kMiB;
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
    pending_is_too_long_ =
        pending_is_too_long_ || pending_.size() + std::min(end, bytes.size()) > kLongestLine;
    pending_.append(bytes.substr(0, pending_is_too_long_ ? 0 : end));
    if (end == std::string_view::npos) {
      return;
    }
    bytes.remove_prefix(end + 1);
    finish();
  }
}

void MetricsReader::finish() {
  ++lines_;
  if (std::exchange(pending_is_too_long_, false)) {
    ignore_line("is longer than the limit of " + size_text(kLongestLine));
  } else if (!trim(pending_).empty()) {
    read_line(pending_);
  }
  pending_.clear();
}

void MetricsReader::ignore_line(std::string_view cause) {
  if (problem_.empty()) {
    problem_ = fmt::format("line {} of $MLBUILD_METRICS {}, and is ignored", lines_, cause);
  }
}

void MetricsReader::read_line(std::string_view line) {
  Json object = Json::parse(line, nullptr, false);
  if (object.is_discarded()) {
    object = Json::parse(quote_special_numbers(line), nullptr, false);
  }
  if (!object.is_object()) {
    ignore_line("is not a JSON object such as {\"loss\": 0.2}");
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
  if (series_.size() >= most_values_ / 8 && !series_.contains(metric.name)) {
    ignore_line(fmt::format("names a metric past the limit of {}", series_.size()));
    return;
  }
  if (history_.size() >= most_values_) {
    thin();
  }
  Series& series = series_[metric.name];
  series.last = metric;
  if (metric.step != Metric::kNoStep) {
    const auto [place, is_new] = series.places.try_emplace(metric.step, history_.size());
    if (!is_new) {
      history_[place->second].value = metric.value;
      return;
    }
  }
  history_.push_back(std::move(metric));
}

void MetricsReader::thin() {
  for (auto& [name, series] : series_) {
    series.places.clear();
  }
  std::unordered_map<const Series*, size_t> seen;
  size_t kept = 0;
  for (size_t i = 0; i < history_.size(); ++i) {
    Series& series = series_.at(history_[i].name);
    if (i < history_.size() / 2 && seen[&series]++ % 2 == 1) {
      continue;
    }
    series.places[history_[i].step] = kept;
    std::swap(history_[kept++], history_[i]);
  }
  dropped_ += history_.size() - kept;
  history_.resize(kept);
}

std::string MetricsReader::thinning() const {
  return dropped_ == 0
             ? ""
             : fmt::format("its metrics passed the limit of {} values, so {} older points were thinned out",
                           most_values_, dropped_);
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
