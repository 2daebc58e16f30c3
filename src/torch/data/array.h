#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

namespace mlbuild::trainer {

using Shape = std::vector<int64_t>;

enum class ElementType { kBool, kU8, kI8, kI16, kI32, kI64, kF16, kBF16, kF32, kF64 };

inline int64_t element_size(ElementType type) {
  constexpr std::array<int64_t, 10> kSizes{1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return kSizes.at(static_cast<size_t>(type));
}

inline int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

/// A read-only, row-major tensor that needs no libtorch. Copies share the bytes.
struct Array {
  ElementType type = ElementType::kF32;
  Shape shape;
  std::string_view bytes;
  /// Keeps `bytes` alive.
  std::shared_ptr<const void> owner;

  template <typename T>
  static Array of(ElementType type, Shape shape, std::vector<T> values) {
    auto owned = std::make_shared<const std::vector<T>>(std::move(values));
    const std::string_view view(reinterpret_cast<const char*>(owned->data()), owned->size() * sizeof(T));
    return {type, std::move(shape), view, std::move(owned)};
  }

  template <typename T>
  const T* data() const {
    return reinterpret_cast<const T*>(bytes.data());
  }

  int64_t rows() const { return shape.front(); }
  Shape row_shape() const { return {shape.begin() + 1, shape.end()}; }

  bool operator==(const Array& other) const {
    return type == other.type && shape == other.shape && bytes == other.bytes;
  }
};

using NamedArrays = std::map<std::string, Array>;

/// `arrays`, with `prefix` before each name.
inline NamedArrays with_prefix(const NamedArrays& arrays, const std::string& prefix) {
  NamedArrays renamed;
  for (const auto& [name, array] : arrays) {
    renamed[prefix + name] = array;
  }
  return renamed;
}

/// The arrays whose names start with `prefix`, named without it.
inline NamedArrays under_prefix(const NamedArrays& arrays, const std::string& prefix) {
  NamedArrays found;
  for (const auto& [name, array] : arrays) {
    if (name.starts_with(prefix)) {
      found[name.substr(prefix.size())] = array;
    }
  }
  return found;
}

}  // namespace mlbuild::trainer
