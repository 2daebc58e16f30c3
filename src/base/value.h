#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/text.h"

namespace mlbuild {

/// A param's value: anything that TOML can write. Dates and times are strings.
struct Value {
  enum class Type { String, Integer, Float, Boolean, List, Table };

  Type type = Type::String;
  std::string text;          ///< A scalar, as a step receives it.
  std::vector<Value> items;  ///< A list's items, or a table's values.
  Strings keys;              ///< A table's keys, sorted.

  static Value of_string(std::string text);
  static Value of_integer(int64_t number);
  static Value of_float(double number);
  static Value of_boolean(bool truth);

  /// Reads what `json` wrote.
  static std::optional<Value> from_json(std::string_view json);

  bool is_scalar() const { return type != Type::List && type != Type::Table; }
  bool is_number() const { return type == Type::Integer || type == Type::Float; }
  double number() const;

  /// A table's value for `key`, or null.
  const Value* find(std::string_view key) const;

  /// Canonical: equal exactly for equal values. NaN and Infinity are spelled as Python's json reads them.
  std::string json() const;

  /// A scalar's text, and JSON for anything else.
  std::string word() const { return is_scalar() ? text : json(); }

  /// What a placeholder gives: one word for each item of a list, and JSON for a table.
  Strings words() const;

  static auto fields(auto& self) { return std::tie(self.type, self.text, self.items, self.keys); }
};

/// The name that a rule's `type` gives it.
std::string_view type_name(Value::Type type);

}  // namespace mlbuild
