#include "serve/tensor.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

using nlohmann::json;

constexpr size_t kMostAxes = 8;

/// Calls `use` with a zero of the C++ type.
template <typename Use>
auto with_type(ElementType type, const Use& use) {
  switch (type) {
    case ElementType::kBool:
    case ElementType::kU8:
      return use(uint8_t{});
    case ElementType::kI8:
      return use(int8_t{});
    case ElementType::kI16:
      return use(int16_t{});
    case ElementType::kI32:
      return use(int32_t{});
    case ElementType::kI64:
      return use(int64_t{});
    case ElementType::kF32:
      return use(float{});
    case ElementType::kF64:
      return use(double{});
    default:
      throw Error("16-bit floats are not served; have the network take and give 32-bit ones");
  }
}

/// The bytes of a request have no alignment.
template <typename T>
T element_at(const Array& array, int64_t index) {
  T value;
  std::memcpy(&value, array.bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

void gather_leaves(const json& value, const Tensor& tensor, size_t axis, std::vector<const json*>& leaves) {
  const Shape& shape = tensor.array.shape;
  if (axis == shape.size() ? value.is_structured() : !value.is_array() || std::ssize(value) != shape[axis]) {
    throw Error("input \"{}\" must be lists of equal lengths, with numbers or texts in them", tensor.name);
  }
  if (axis == shape.size()) {
    leaves.push_back(&value);
    return;
  }
  for (const json& item : value) {
    gather_leaves(item, tensor, axis + 1, leaves);
  }
}

template <typename T>
Array array_of(ElementType type, const Shape& shape, const std::vector<const json*>& leaves) {
  std::vector<T> values(leaves.size());
  std::ranges::transform(leaves, values.begin(), [](const json* leaf) {
    return leaf->is_null()      ? std::numeric_limits<T>::quiet_NaN()
           : leaf->is_boolean() ? static_cast<T>(leaf->get<bool>())
                                : leaf->get<T>();
  });
  return Array::of(type, shape, std::move(values));
}

}  // namespace

double number_at(const Array& array, int64_t index) {
  return with_type(array.type,
                   [&]<typename T>(T /*zero*/) { return static_cast<double>(element_at<T>(array, index)); });
}

std::string text_at(const Array& array, int64_t index) {
  if (array.type == ElementType::kBool) {
    return number_at(array, index) != 0 ? "true" : "false";
  }
  return with_type(array.type, [&]<typename T>(T /*zero*/) {
    const T value = element_at<T>(array, index);
    return std::isnan(static_cast<double>(value)) ? std::string() : fmt::to_string(+value);
  });
}

Array converted(const Tensor& tensor, ElementType type) {
  const Array& array = tensor.array;
  if (tensor.texts) {
    throw Error("input \"{}\" must be numbers", tensor.name);
  }
  return with_type(type, [&]<typename T>(T /*zero*/) {
    std::vector<T> values(element_count(array.shape));
    if (array.type == type && type != ElementType::kBool) {
      std::ranges::copy(array.bytes, reinterpret_cast<char*>(values.data()));
      return Array::of(type, array.shape, std::move(values));
    }
    const auto least = static_cast<double>(std::numeric_limits<T>::lowest());
    const double most = type == ElementType::kBool ? 1 : static_cast<double>(std::numeric_limits<T>::max());
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      const double value = number_at(array, index);
      if (std::is_integral_v<T> && !(value >= least && value < most + 1 && value == std::trunc(value))) {
        throw Error("input \"{}\" has {}, and must have whole numbers from {:.0f} to {:.0f}", tensor.name,
                    value, least, most);
      }
      if (!(value >= least && value <= most)) {
        throw Error("input \"{}\" has a null, or a number that is too large for its type", tensor.name);
      }
      values[index] = static_cast<T>(value);
    }
    return Array::of(type, array.shape, std::move(values));
  });
}

Tensor tensor_from_json(std::string name, const json& values) {
  Tensor tensor{std::move(name)};
  Shape& shape = tensor.array.shape;
  for (const json* list = &values; list != nullptr && list->is_array() && shape.size() < kMostAxes;
       list = list->empty() ? nullptr : &list->front()) {
    shape.push_back(std::ssize(*list));
  }
  std::vector<const json*> leaves;
  gather_leaves(values, tensor, 0, leaves);
  const auto all = [&](const auto& test) { return std::ranges::all_of(leaves, test); };
  if (all([](const json* leaf) {
        return leaf->is_number_integer() &&
               !(leaf->is_number_unsigned() && leaf->get<uint64_t>() > INT64_MAX);
      })) {
    tensor.array = array_of<int64_t>(ElementType::kI64, shape, leaves);
  } else if (all(std::mem_fn(&json::is_boolean))) {
    tensor.array = array_of<uint8_t>(ElementType::kBool, shape, leaves);
  } else if (all([](const json* leaf) { return leaf->is_number() || leaf->is_null(); })) {
    tensor.array = array_of<double>(ElementType::kF64, shape, leaves);
  } else {
    tensor.texts.emplace();
    for (const json* leaf : leaves) {
      tensor.texts->push_back(leaf->is_string() ? leaf->get<std::string>()
                              : leaf->is_null() ? ""
                                                : leaf->dump());
    }
  }
  return tensor;
}

std::string json_string(const std::string& text) {
  return json(text).dump(-1, ' ', false, json::error_handler_t::replace);
}

void append_json(std::string& text, const Tensor& tensor, const Shape& shape, int64_t first) {
  if (shape.empty()) {
    text += tensor.texts                                    ? json_string(tensor.texts->at(first))
            : std::isfinite(number_at(tensor.array, first)) ? text_at(tensor.array, first)
                                                            : "null";
    return;
  }
  const Shape inner(shape.begin() + 1, shape.end());
  text += '[';
  for (int64_t index = 0; index < shape[0]; ++index) {
    text += index == 0 ? "" : ",";
    append_json(text, tensor, inner, first + index * element_count(inner));
  }
  text += ']';
}

json parse_request(std::string_view text) {
  std::string mended;
  if (text.find("NaN") != std::string_view::npos) {
    bool is_quoted = false;
    for (size_t at = 0; at < text.size();) {
      const bool is_nan = !is_quoted && text.substr(at).starts_with("NaN");
      const size_t length = is_nan ? 3 : text[at] == '\\' ? 2 : 1;
      is_quoted = is_quoted != (text[at] == '"');
      mended += is_nan ? "null" : text.substr(at, length);
      at += length;
    }
    text = mended;
  }
  try {
    json request = json::parse(text);
    if (!request.is_object()) {
      throw Error("the body must be a JSON object");
    }
    return request;
  } catch (const json::exception& error) {
    throw Error(
        "the body is not JSON; CSV needs Content-Type: text/csv, and an image goes into JSON as base64: "
        "{:.200}",
        error.what());
  }
}

}  // namespace mlbuild::trainer
