#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <vector>

#include "data/array.h"

// The inputs and outputs of a request, whichever protocol it came by.
namespace mlbuild::trainer {

struct Tensor {
  std::string name{};
  /// With texts, only its shape counts.
  Array array{};
  std::optional<std::vector<std::string>> texts{};
};

/// One number, whatever the array's type.
double number_at(const Array& array, int64_t index);

/// The shortest text that reads back as that element; empty for NaN.
std::string text_at(const Array& array, int64_t index);

/// Throws, naming the tensor, if a value does not fit the type.
Array converted(const Tensor& tensor, ElementType type);

/// Nested lists of one shape. They give integers if they can, or else floats, where null is NaN, or else
/// texts.
Tensor tensor_from_json(std::string name, const nlohmann::json& values);

/// Its elements from `first` on, as nested lists of that shape.
void append_json(std::string& text, const Tensor& tensor, const Shape& shape, int64_t first = 0);

std::string json_string(const std::string& text);

/// Python writes NaN for a missing value, which this reads as null. Throws for any other fault.
nlohmann::json parse_request(std::string_view text);

}  // namespace mlbuild::trainer
