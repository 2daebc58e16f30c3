#include "action/metric_history.h"

#include "base/encoding.h"

namespace mlbuild {

MetricHistory::MetricHistory(const Metrics& metrics) {
  for (const Metric& metric : metrics) {
    push_back(metric);
  }
}

Metric MetricHistory::operator[](size_t index) const {
  return {columns_->names[columns_->name_numbers[index]], columns_->values[index], columns_->steps[index]};
}

Metrics MetricHistory::list() const {
  Metrics metrics;
  metrics.reserve(size());
  for (Metric metric : *this) {
    metrics.push_back(std::move(metric));
  }
  return metrics;
}

void MetricHistory::encode_to(const std::function<void(std::string_view)>& sink) const {
  constexpr size_t kPointsInPiece = 4096;
  sink(encode(size()));
  for (size_t start = 0; start < size(); start += kPointsInPiece) {
    Encoder encoder;
    for (size_t i = start; i < std::min(size(), start + kPointsInPiece); ++i) {
      encoder.put((*this)[i]);
    }
    sink(encoder.take());
  }
}

MetricHistory::Columns& MetricHistory::own() {
  if (columns_.use_count() != 1) {
    columns_ = columns_ ? std::make_shared<Columns>(*columns_) : std::make_shared<Columns>();
  }
  return *columns_;
}

void MetricHistory::push_back(const Metric& metric) {
  Columns& columns = own();
  const auto [known, is_new] = columns.numbers.try_emplace(metric.name, columns.names.size());
  if (is_new) {
    columns.names.push_back(metric.name);
  }
  columns.name_numbers.push_back(known->second);
  columns.values.push_back(metric.value);
  columns.steps.push_back(metric.step);
}

void MetricHistory::rename(const std::function<std::string(const std::string&)>& new_name) {
  Columns& columns = own();
  columns.numbers.clear();
  for (uint32_t number = 0; number < columns.names.size(); ++number) {
    columns.names[number] = new_name(columns.names[number]);
    columns.numbers.try_emplace(columns.names[number], number);
  }
}

void MetricHistory::drop_if(const std::function<bool(const Metric&)>& is_dropped) {
  Columns& columns = own();
  size_t kept = 0;
  for (size_t i = 0; i < size(); ++i) {
    if (!is_dropped((*this)[i])) {
      columns.name_numbers[kept] = columns.name_numbers[i];
      columns.values[kept] = columns.values[i];
      columns.steps[kept++] = columns.steps[i];
    }
  }
  columns.name_numbers.resize(kept);
  columns.values.resize(kept);
  columns.steps.resize(kept);
}

}  // namespace mlbuild
