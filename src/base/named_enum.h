#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

namespace mlbuild {

/// An enumeration that is stored and shown by name. A function `value_names` beside it lists the names in
/// order.
template <class T>
concept NamedEnum = requires(T value) { value_names(value); };

template <NamedEnum T>
std::string_view name_of(T value) {
  return value_names(value).at(static_cast<size_t>(value));
}

template <NamedEnum T>
std::optional<T> value_named(std::string_view name) {
  const auto names = value_names(T());
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(static_cast<T>(found - names.begin()));
}

}  // namespace mlbuild
