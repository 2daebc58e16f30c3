#include "base/value.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "base/units.h"

namespace mlbuild {
namespace {

using Json = nlohmann::ordered_json;

// nlohmann/json refuses NaN, Infinity and bytes that are not UTF-8, and forgets how a number is spelled. So
// it is given each byte as a Latin-1 character, and each bare word as a string that starts with this mark.
constexpr std::string_view kWordMark = "\u0100";

std::string strict_json(std::string_view json) {
  std::string ascii;
  for (const unsigned char byte : json) {
    ascii += byte < 0x80 ? std::string(1, byte) : fmt::format("\\u{:04x}", byte);
  }
  return replace_json_words(ascii,
                            [](const std::string& word) { return quote(std::string(kWordMark) + word); });
}

std::string latin1_bytes(std::string_view utf8) {
  std::string bytes;
  for (const char byte : utf8) {
    if ((byte & 0xC0) == 0x80) {
      bytes.back() = static_cast<char>((bytes.back() & 0x03) << 6 | (byte & 0x3F));
    } else {
      bytes += byte;
    }
  }
  return bytes;
}

Value value_of(const Json& node) {
  if (!node.is_string()) {
    Value value{node.is_object() ? Value::Type::Table : Value::Type::List};
    for (auto item = node.begin(); item != node.end(); ++item) {
      if (node.is_object()) {
        value.keys.push_back(latin1_bytes(item.key()));
      }
      value.items.push_back(value_of(*item));
    }
    return value;
  }
  const auto& text = node.get_ref<const std::string&>();
  if (!text.starts_with(kWordMark)) {
    return Value::of_string(latin1_bytes(text));
  }
  const std::string word = text.substr(kWordMark.size());
  const auto type = word == "true" || word == "false"                            ? Value::Type::Boolean
                    : word.find_first_not_of("-0123456789") == std::string::npos ? Value::Type::Integer
                                                                                 : Value::Type::Float;
  return {type, replace_all(replace_all(word, "Infinity", "inf"), "NaN", "nan")};
}

}  // namespace

std::optional<Value> Value::from_json(std::string_view json) {
  constexpr int kDeepest = 1000;
  const auto is_kept = [](int depth, Json::parse_event_t /*event*/, Json& /*node*/) {
    return depth <= kDeepest;
  };
  const Json parsed = Json::parse(strict_json(json), is_kept, false);
  if (parsed.is_discarded()) {
    return std::nullopt;
  }
  Value value = value_of(parsed);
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
  const auto found = std::ranges::find(keys, key);
  return found != keys.end() ? &items[found - keys.begin()] : nullptr;
}

std::string Value::json() const {
  if (type == Type::String) {
    return quote(text);
  }
  if (type == Type::Float) {
    return text == "nan" ? "NaN" : replace_all(text, "inf", "Infinity");
  }
  if (is_scalar()) {
    return text;
  }
  Strings members;
  for (size_t i = 0; i < items.size(); ++i) {
    members.push_back((type == Type::Table ? quote(keys[i]) + ": " : "") + items[i].json());
  }
  return type == Type::Table ? "{" + join(members, ", ") + "}" : "[" + join(members, ", ") + "]";
}

Strings Value::words() const {
  return type == Type::List ? transformed(items, &Value::word) : Strings{word()};
}

std::string_view type_name(Value::Type type) {
  constexpr std::array<std::string_view, 6> kNames{"string", "int", "float", "bool", "list", "table"};
  return kNames[std::min(static_cast<size_t>(type), kNames.size() - 1)];
}

}  // namespace mlbuild
