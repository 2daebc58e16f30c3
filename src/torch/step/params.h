#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <vector>

#include "step/error.h"

namespace mlbuild::trainer {

/// The step's params. Defaults and ranges are declared in the rules, and mlbuild applies them.
class Params {
 public:
  explicit Params(nlohmann::json values) : values_(std::move(values)) {}

  template <typename T>
  std::optional<T> find(const std::string& name) const {
    if (!values_.contains(name)) {
      return std::nullopt;
    }
    try {
      return values_.at(name).get<T>();
    } catch (const nlohmann::json::exception&) {
      throw Error("param {}: {} has the wrong type", name, values_.at(name).dump());
    }
  }

  template <typename T>
  T get(const std::string& name) const {
    std::optional<T> value = find<T>(name);
    if (!value) {
      throw Error("param {} is not set", name);
    }
    return *std::move(value);
  }

  /// A share of the samples to hold out: at least 0, and less than 1.
  double fraction(const std::string& name) const {
    const auto value = get<double>(name);
    if (value < 0 || value >= 1) {
      throw Error("param {}: {} must be at least 0 and less than 1", name, value);
    }
    return value;
  }

  /// Empty if it is not set.
  std::vector<std::string> strings(const std::string& name) const {
    return find<std::vector<std::string>>(name).value_or(std::vector<std::string>());
  }

  const nlohmann::json& values() const { return values_; }

 private:
  nlohmann::json values_;
};

}  // namespace mlbuild::trainer
