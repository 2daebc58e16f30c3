#include "metrics/metrics_reader.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/units.h"
#include "metrics/python_json.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

constexpr size_t kLongestLine = kMiB;
constexpr int kDeepest = 8;
constexpr std::string_view kNotAnObject = R"(is not a JSON object such as {"loss": 0.2})";

std::optional<double> number_in(const Json& value) {
  if (value.is_null()) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  if (value.is_boolean()) {
    return value.get<bool>() ? 1 : 0;
  }
  return json_number(value);
}

/// Nested objects give names such as `val.loss`. `others` gets the names of lists and text.
void collect(const Json& object, const std::string& prefix, int64_t step, int depth, Metrics& found,
             Strings& others) {
  for (const auto& [key, value] : object.items()) {
    if (value.is_object() && depth < kDeepest) {
      collect(value, prefix + key + ".", step, depth + 1, found, others);
    } else if (const std::optional<double> number = number_in(value);
               number && (depth > 0 || key != "step")) {
      found.push_back({prefix + key, *number, step});
    } else {
      others.push_back(prefix + key);
    }
  }
}

std::string_view last_key_of(std::string_view name) {
  return name.substr(name.rfind('.') + 1);
}

}  // namespace

void MetricsReader::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t end = bytes.find('\n');
    // One byte past the limit shows that the line is too long.
    pending_.append(bytes.substr(0, std::min(end, kLongestLine + 1 - pending_.size())));
    if (end == std::string_view::npos) {
      return;
    }
    bytes.remove_prefix(end + 1);
    end_line();
  }
}

void MetricsReader::feed_file(const std::string& path) {
  if (status_of(path).is_file()) {
    read_chunks(open_file(path, O_RDONLY), path, [&](std::string_view chunk) { feed(chunk); });
  }
}

void MetricsReader::finish() {
  end_line();
  abandon_open_value();
}

void MetricsReader::end_line() {
  ++lines_;
  if (pending_.size() > kLongestLine) {
    abandon_open_value();
    ignore_line(lines_, "is longer than the limit of " + size_text(kLongestLine));
  } else if (!trim(pending_).empty()) {
    read_line(pending_);
  }
  pending_.clear();
}

void MetricsReader::ignore_line(size_t line, std::string_view cause) {
  if (problem_.empty()) {
    problem_ = fmt::format("line {} of {} {}, and is ignored", line, source_, cause);
  }
}

void MetricsReader::read_line(std::string_view line) {
  if (open_.text.size() > kLongestLine) {
    ignore_line(open_.line, "starts an object longer than the limit of " + size_text(kLongestLine));
    abandon_open_value();
  }
  // An object can begin inside another only after one of these.
  if (!open_.text.empty() && trim(line).starts_with('{') &&
      !contains(":,[", trim(open_.text).substr(trim(open_.text).size() - 1))) {
    abandon_open_value();
  }
  if (open_.text.empty() && read_object(line)) {
    return;
  }
  const std::optional<std::vector<OpenValue>> closed = follow_brackets(line);
  if (!closed) {
    abandon_open_value();
    ignore_line(lines_, kNotAnObject);
    mark_unreadable(line);
    return;
  }
  for (const OpenValue& value : *closed) {
    if (!read_object(value.text)) {
      pass_over(value);
    }
  }
}

std::optional<std::vector<MetricsReader::OpenValue>> MetricsReader::follow_brackets(std::string_view line) {
  std::vector<OpenValue> closed;
  bool in_string = false;
  bool escaped = false;
  for (const char letter : line) {
    const bool opens = !in_string && (letter == '{' || letter == '[');
    if (open_.depth == 0 && !opens) {
      if (letter != ' ' && letter != '\t' && letter != '\r') {
        return std::nullopt;
      }
      continue;
    }
    open_.line = open_.depth == 0 ? lines_ : open_.line;
    open_.text += letter;
    if (opens) {
      ++open_.depth;
    } else if (!in_string && (letter == '}' || letter == ']') && --open_.depth == 0) {
      closed.push_back(std::exchange(open_, {}));
    }
    in_string = in_string != (letter == '"' && !escaped);
    escaped = in_string && !escaped && letter == '\\';
  }
  if (in_string) {
    return std::nullopt;
  }
  if (open_.depth > 0) {
    open_.text += '\n';
  }
  return closed;
}

void MetricsReader::abandon_open_value() {
  if (!open_.text.empty()) {
    pass_over(std::exchange(open_, {}));
  }
}

/// A line that was cut short must not take the whole lines after it along.
void MetricsReader::pass_over(const OpenValue& value) {
  ignore_line(value.line, kNotAnObject);
  for (const std::string_view line : split(value.text, '\n')) {
    if (!line.starts_with('{') || !read_object(line)) {
      mark_unreadable(line);
    }
  }
}

void MetricsReader::mark_unreadable(std::string_view text) {
  const std::string double_quoted = replace_all(text, "'", "\"");
  for (const std::string_view word : split(double_quoted, '"')) {
    for (auto [entry, end] = names_by_key_.equal_range(last_key_of(word)); entry != end; ++entry) {
      unreadable_.insert(entry->second);
    }
  }
}

bool MetricsReader::read_object(std::string_view text) {
  Json object = parse_python_json(text);
  if (!object.is_object()) {
    return false;
  }
  const int64_t step = step_of(object.contains("step") ? number_in(object["step"]) : std::nullopt);
  last_step_ = step != Metric::kNoStep ? step : last_step_;
  Metrics found;
  Strings others;
  collect(object, "", step, 0, found, others);
  for (const std::string& name : others) {
    if (series_.contains(name)) {
      unreadable_.insert(name);
      problem_ = problem_.empty()
                     ? fmt::format("line {} of {} has no number for {}", lines_, source_, quote(name))
                     : problem_;
    }
  }
  for (Metric& metric : found) {
    add(std::move(metric));
  }
  return true;
}

std::optional<size_t> MetricsReader::add(Metric metric) {
  if (series_.size() >= most_values_ / 8 && !series_.contains(metric.name)) {
    ignore_line(lines_, fmt::format("names a metric past the limit of {}", series_.size()));
    return std::nullopt;
  }
  if (history_.size() >= most_values_) {
    thin();
  }
  const auto [entry, is_new] = series_.try_emplace(metric.name);
  if (is_new) {
    names_by_key_.emplace(last_key_of(metric.name), metric.name);
  }
  unreadable_.erase(metric.name);
  Series& series = entry->second;
  const size_t place = place_of(series, metric.step, history_.size());
  if (place < history_.size()) {
    history_.set_value(place, metric.value);
  } else {
    history_.push_back(metric);
  }
  series.last = std::move(metric);
  return place;
}

size_t MetricsReader::place_of(Series& series, int64_t step, size_t index) const {
  if (step == Metric::kNoStep) {
    return index;
  }
  const auto step_at = [&](uint32_t place) { return history_.step_at(place); };
  if (series.rising.empty() || step > step_at(series.rising.back())) {
    return series.rising.emplace_back(index);
  }
  const uint32_t found = *std::ranges::lower_bound(series.rising, step, {}, step_at);
  return step_at(found) == step ? found : series.others.try_emplace(step, index).first->second;
}

void MetricsReader::thin() {
  const size_t before = history_.size();
  std::unordered_map<std::string, size_t> seen;
  size_t index = 0;
  history_.drop_if([&](const Metric& point) { return index++ < before / 2 && seen[point.name]++ % 2 == 1; });
  dropped_ += before - history_.size();
  for (auto& [name, series] : series_) {
    series.rising.clear();
    series.others.clear();
  }
  for (size_t i = 0; i < history_.size(); ++i) {
    const Metric point = history_[i];
    place_of(series_.at(point.name), point.step, i);
  }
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
    if (!unreadable_.contains(name)) {
      last.push_back(series.last);
    }
  }
  return last;
}

int64_t step_of(std::optional<double> number) {
  return number && *number >= 0 && *number < 9e18 ? static_cast<int64_t>(*number) : Metric::kNoStep;
}

std::string metric_lines(const Metrics& metrics) {
  std::string lines;
  for (const Metric& metric : metrics) {
    lines += fmt::format("{{\"step\": {}, {}: \"{}\"}}\n", metric.step, quote(metric.name), metric.value);
  }
  return lines;
}

}  // namespace mlbuild
