#include "graph/value.h"

#include "base/units.h"

namespace mlbuild {

Value Value::of_string(std::string text) {
  return {Type::String, std::move(text), {}, {}};
}

Value Value::of_integer(int64_t number) {
  return {Type::Integer, std::to_string(number), {}, {}};
}

Value Value::of_float(double number) {
  return {Type::Float, float_text(number), {}, {}};
}

Value Value::of_boolean(bool truth) {
  return {Type::Boolean, truth ? "true" : "false", {}, {}};
}

double Value::number() const {
  return parse_number(text).value_or(0);
}

const Value* Value::find(std::string_view key) const {
  for (size_t i = 0; i < keys.size(); ++i) {
    if (keys[i] == key) {
      return &items[i];
    }
  }
  return nullptr;
}

std::string Value::json() const {
  if (type == Type::String) {
    return quote(text);
  }
  if (type == Type::Float) {
    return text == "nan" ? "NaN" : replace_all(text, "inf", "Infinity");
  }
  if (type != Type::List && type != Type::Table) {
    return text;
  }
  Strings members;
  for (size_t i = 0; i < items.size(); ++i) {
    members.push_back((type == Type::Table ? quote(keys[i]) + ": " : "") + items[i].json());
  }
  return type == Type::Table ? "{" + join(members, ", ") + "}" : "[" + join(members, ", ") + "]";
}

Strings Value::words() const {
  const auto word = [](const Value& value) {
    return value.type == Type::List || value.type == Type::Table ? value.json() : value.text;
  };
  if (type != Type::List) {
    return {word(*this)};
  }
  Strings list;
  for (const Value& item : items) {
    list.push_back(word(item));
  }
  return list;
}

std::string_view type_name(Value::Type type) {
  switch (type) {
    case Value::Type::String:
      return "string";
    case Value::Type::Integer:
      return "int";
    case Value::Type::Float:
      return "float";
    case Value::Type::Boolean:
      return "bool";
    case Value::Type::List:
      return "list";
    case Value::Type::Table:
      break;
  }
  return "table";
}

}  // namespace mlbuild
