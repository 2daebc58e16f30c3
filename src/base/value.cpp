#include "base/value.h"

#include <charconv>
#include "base/units.h"

namespace mlbuild {

namespace {

bool take(std::string_view& text, std::string_view start) {
  const bool seen = text.starts_with(start);
  text.remove_prefix(seen ? start.size() : 0);
  return seen;
}

/// The rest of a string whose opening quote has been taken.
std::string take_string(std::string_view& json) {
  std::string text;
  while (!json.empty() && !take(json, "\"")) {
    unsigned code = 0;
    if (json.size() >= 6 && take(json, "\\u")) {
      std::from_chars(json.begin(), json.begin() + 4, code, 16);
      text += static_cast<char>(code);
      json.remove_prefix(4);
      continue;
    }
    const size_t escape = json.size() > 1 && take(json, "\\") ? std::string_view("ntrbf").find(json[0])
                                                              : std::string_view::npos;
    text += escape == std::string_view::npos ? json[0] : "\n\t\r\b\f"[escape];
    json.remove_prefix(1);
  }
  return text;
}

Value take_value(std::string_view& json, int depth) {
  constexpr int kDeepest = 1000;
  if (take(json, "\"")) {
    return Value::of_string(take_string(json));
  }
  Value value;
  if (depth < kDeepest && (json.starts_with('[') || json.starts_with('{'))) {
    const bool is_table = take(json, "{") || !take(json, "[");
    value.type = is_table ? Value::Type::Table : Value::Type::List;
    for (bool more = !json.starts_with(is_table ? '}' : ']'); more; more = take(json, ", ")) {
      if (is_table) {
        value.keys.push_back(take_value(json, kDeepest).text);
        take(json, ": ");
      }
      value.items.push_back(take_value(json, depth + 1));
    }
    take(json, is_table ? "}" : "]");
    return value;
  }
  const std::string_view word = json.substr(0, json.find_first_of(",]}"));
  json.remove_prefix(word.size());
  value.text = replace_all(replace_all(word, "Infinity", "inf"), "NaN", "nan");
  value.type = word == "true" || word == "false"                                 ? Value::Type::Boolean
               : word.find_first_not_of("-0123456789") == std::string_view::npos ? Value::Type::Integer
                                                                                 : Value::Type::Float;
  return value;
}

}  // namespace

std::optional<Value> Value::from_json(std::string_view json) {
  std::string_view rest = json;
  Value value = take_value(rest, 0);
  return value.json() == json ? std::optional(std::move(value)) : std::nullopt;
}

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
