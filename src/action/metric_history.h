#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

namespace mlbuild {

/// One reported value of a metric.
struct Metric {
  static constexpr int64_t kNoStep = -1;

  std::string name;
  double value = 0;
  int64_t step = kNoStep;

  static auto fields(auto& self) { return std::tie(self.name, self.value, self.step); }
};

using Metrics = std::vector<Metric>;

/// A list of metrics that may be millions long. It holds each name once, and copies share their points until
/// one is changed. It is encoded as Metrics is.
class MetricHistory {
 public:
  using value_type = Metric;  // NOLINT(readability-identifier-naming)

  struct Iterator {
    const MetricHistory* history;
    size_t index;

    Metric operator*() const { return (*history)[index]; }
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };

  MetricHistory() = default;
  explicit MetricHistory(const Metrics& metrics);

  size_t size() const { return columns_ ? columns_->values.size() : 0; }
  bool empty() const { return size() == 0; }
  Metric operator[](size_t index) const;
  int64_t step_at(size_t index) const { return columns_->steps[index]; }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }
  Metrics list() const;

  /// Gives its encoding piece by piece.
  void encode_to(const std::function<void(std::string_view)>& sink) const;

  void clear() { columns_.reset(); }
  void push_back(const Metric& metric);
  void set_value(size_t index, double value) { own().values[index] = value; }
  void rename(const std::function<std::string(const std::string&)>& new_name);

  /// `is_dropped` is called once for each point, in order.
  void drop_if(const std::function<bool(const Metric&)>& is_dropped);

 private:
  /// Unlike a vector, a deque grows without being in memory twice.
  struct Columns {
    std::vector<std::string> names;
    std::unordered_map<std::string, uint32_t> numbers;  ///< Of the names.
    std::deque<uint32_t> name_numbers;
    std::deque<double> values;
    std::deque<int64_t> steps;
  };

  Columns& own();

  std::shared_ptr<Columns> columns_;
};

}  // namespace mlbuild
