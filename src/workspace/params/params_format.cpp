#include "workspace/params/params_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>

#include "base/saved_text.h"
#include "base/units.h"
#include "base/unless_failed.h"
#include "graph/label.h"
#include "workspace/toml_file.h"

namespace mlbuild {
namespace {

using Kind = Yaml::Kind;

/// JSON writes a character beyond U+FFFF as two escapes, and YAML as one.
std::string with_pairs_joined(std::string text) {
  constexpr size_t kPairSize = 12;
  const auto half_at = [&](size_t at, unsigned first) {
    unsigned code = 0;
    std::from_chars(text.data() + at + 2, text.data() + at + 6, code, 16);
    const bool is_half = text.compare(at, 2, "\\u") == 0 && code >= first && code < first + 0x400;
    return is_half ? std::optional(code - first) : std::nullopt;
  };
  for (size_t at = text.find('\\'); at != std::string::npos && at + kPairSize <= text.size();
       at = text.find('\\', at + 2)) {
    const std::optional<unsigned> high = half_at(at, 0xD800);
    const std::optional<unsigned> low = half_at(at + 6, 0xDC00);
    if (high && low) {
      text.replace(at, kPairSize, fmt::format("\\U{:08X}", 0x10000 + (*high << 10) + *low));
    }
  }
  return text;
}

/// Python's json reads and writes these.
bool is_non_finite_word(const std::string& text) {
  return text == "NaN" || text == "Infinity" || text == "-Infinity";
}

/// JSON is read as YAML, which gives places and spellings but allows more.
void require_json(const Yaml& node) {
  if (node.is_scalar() && node.is_plain && !is_non_finite_word(node.text) &&
      !nlohmann::json::accept(node.text)) {
    throw node.error(fmt::format("is {}, which is not JSON", printable(node.text)),
                     "put text in double quotes");
  }
  for (const Yaml& item : node.items) {
    if (node.is_map() && item.key_is_plain) {
      throw item.error("is a key without quotes, which is not JSON");
    }
    require_json(item);
  }
}

Yaml tree_of(const toml::node& node) {
  Yaml tree{.kind = Kind::Scalar, .location = location_of(node)};
  if (const toml::table* table = node.as_table()) {
    tree.kind = Kind::Map;
    for (const auto& [key, item] : *table) {
      Yaml& entry = tree.items.emplace_back(tree_of(item));
      entry.key = key.str();
      entry.location = location_of(key);
    }
    // toml++ sorts keys by name.
    std::ranges::stable_sort(
        tree.items, {}, [](const Yaml& item) { return std::pair(item.location.line, item.location.column); });
  } else if (const toml::array* array = node.as_array()) {
    tree.kind = Kind::List;
    tree.items = transformed(*array, tree_of);
  } else {
    tree.text = Setting(node, "", "").value().text;
    tree.is_plain = !node.is_string();
  }
  return tree;
}

/// A string for all three formats. PyYAML refuses some characters, and takes others for line ends.
std::string string_literal(std::string_view text) {
  std::string escaped = replace_all(quote(text), "\x7F", "\\u007f");
  if (std::ranges::all_of(escaped, [](unsigned char byte) { return byte < 0x80; })) {
    return escaped;
  }
  for (unsigned code = 0x80; code < 0xA0; ++code) {
    escaped =
        replace_all(escaped, std::string{'\xC2', static_cast<char>(code)}, fmt::format("\\u{:04x}", code));
  }
  return replace_all(replace_all(escaped, "\u2028", "\\u2028"), "\u2029", "\\u2029");
}

std::string yaml_word(const std::string& text, bool is_plain) {
  const bool needs_quotes =
      text.empty() || contains(text, "\n") || text.ends_with(':') || text == "-" || text == "?";
  return is_plain && !needs_quotes ? text : string_literal(text);
}

std::string yaml_tag(const std::string& tag) {
  constexpr std::string_view kStandard = "tag:yaml.org,2002:";
  if (tag.starts_with(kStandard)) {
    return "!!" + tag.substr(kStandard.size());
  }
  return tag.starts_with('!') ? tag : "!<" + tag + ">";
}

void write_yaml(const Yaml& parent, const std::string& indent, std::string& text) {
  for (const Yaml& node : parent.items) {
    text += indent + (parent.is_map() ? yaml_word(node.key, node.key_is_plain) + ":" : "-");
    text += node.tag.empty() ? "" : " " + yaml_tag(node.tag);
    if (node.is_scalar()) {
      text += " " + yaml_word(node.text, node.is_plain && node.tag.empty());
    } else if (node.items.empty()) {
      text += node.is_null() ? " null" : node.is_map() ? " {}" : " []";
    }
    text += "\n";
    write_yaml(node, indent + "  ", text);
  }
}

std::string json_text(const Yaml& node, const std::string& indent) {
  if (node.is_null() || node.is_scalar()) {
    return node.is_null() ? "null" : node.is_plain ? node.text : string_literal(node.text);
  }
  const std::string inner = indent + "  ";
  const Strings members = transformed(node.items, [&](const Yaml& item) {
    return inner + (node.is_map() ? string_literal(item.key) + ": " : "") + json_text(item, inner);
  });
  const std::string body = members.empty() ? "" : "\n" + join(members, ",\n") + "\n" + indent;
  return node.is_map() ? "{" + body + "}" : "[" + body + "]";
}

std::string toml_key(const std::string& key) {
  return is_name(key) ? key : string_literal(key);
}

std::string toml_inline(const Yaml& node) {
  if (node.is_scalar()) {
    return node.is_plain ? node.text : string_literal(node.text);
  }
  Strings members;
  for (const Yaml& item : node.items) {
    members.push_back((node.is_map() ? toml_key(item.key) + " = " : "") + toml_inline(item));
  }
  return node.is_map() ? "{" + join(members, ", ") + "}" : "[" + join(members, ", ") + "]";
}

/// No key can follow a table's header, so only the tables at the end get one.
void write_toml(const Yaml& table, const std::string& prefix, std::string& text) {
  size_t inlined = table.items.size();
  while (inlined > 0 && table.items[inlined - 1].is_map()) {
    --inlined;
  }
  for (const Yaml& item : std::span(table.items).first(inlined)) {
    text += toml_key(item.key) + " = " + toml_inline(item) + "\n";
  }
  for (const Yaml& item : std::span(table.items).subspan(inlined)) {
    const std::string name = prefix + toml_key(item.key);
    text += "[" + name + "]\n";
    write_toml(item, name + ".", text);
  }
}

std::string float_spelling(const Value& value, ParamsFormat format) {
  if (format != ParamsFormat::Yaml) {
    return format == ParamsFormat::Json ? value.json() : value.text;
  }
  if (value.text.ends_with("inf") || value.text.ends_with("nan")) {
    return replace_all(replace_all(value.text, "inf", ".inf"), "nan", ".nan");
  }
  // Without a point, PyYAML takes 1e-05 for a string.
  return contains(value.text, ".") ? value.text : replace_all(value.text, "e", ".0e");
}

Yaml node_of(const Value& value, ParamsFormat format) {
  if (!value.is_scalar()) {
    Yaml node{.kind = value.type == Value::Type::List ? Kind::List : Kind::Map};
    for (size_t i = 0; i < value.items.size(); ++i) {
      node.items.emplace_back(node_of(value.items[i], format)).key = node.is_map() ? value.keys[i] : "";
    }
    return node;
  }
  if (value.text == "null" && format != ParamsFormat::Toml) {
    return {};
  }
  return {.kind = Kind::Scalar,
          .text = value.type == Value::Type::Float ? float_spelling(value, format) : value.text,
          .is_plain = value.type != Value::Type::String};
}

bool is_boolean_word(const Yaml& node) {
  return contains(Strings{"true", "false", "yes", "no", "on", "off"}, lowercase(node.text));
}

/// Unquoted text that is a string as a param, and need not be one for the step's parser.
enum class Numeral { None, Digits, Date, Time };

Numeral numeral_of(const std::string& text) {
  if (text.find_first_of("0123456789") != 0 || text.ends_with(':') ||
      text.find_first_not_of("0123456789-+:.TZ") != std::string::npos) {
    return Numeral::None;
  }
  const size_t mark = text.find_first_not_of("0123456789");
  if (mark == std::string::npos) {
    return Numeral::Digits;
  }
  if (text[mark] == ':') {
    return Numeral::Time;
  }
  return mark == 4 && std::ranges::count(text, '-') > 1 ? Numeral::Date : Numeral::None;
}

/// Hydra reads the lines of the form `# @KEY VALUE` that a file starts with.
std::string hydra_header(std::string_view bytes) {
  std::string header;
  const std::string lines = replace_all(bytes, "\r", "\n");
  for (const std::string_view raw : split(lines, '\n')) {
    const std::string_view line = trim(raw);
    if (line.starts_with('#') && trim(line.substr(1)).starts_with('@')) {
      header += fmt::format("{}\n", line);
    } else if (!line.empty()) {
      break;
    }
  }
  return header;
}

bool is_toml_value(const std::string& text) {
  return unless_failed([&] { return parse_toml("value = " + text, ""); }).has_value();
}

/// Such as 3.10, and not 03.10 or 3.1e10. JSON has these too.
bool is_decimal_with_last_zero(std::string_view word) {
  word.remove_prefix(word.starts_with('-') ? 1 : 0);
  const size_t point = word.find('.');
  return word.ends_with('0') && word.find_first_not_of("0123456789.") == std::string_view::npos &&
         point != std::string_view::npos && point > 0 && (point == 1 || word[0] != '0');
}

void spell(Value& value, std::vector<std::string_view>& words) {
  for (Value& item : value.items) {
    spell(item, words);
  }
  if (value.type != Value::Type::Float) {
    return;
  }
  value = Value::of_float(value.number());
  const auto word = std::ranges::find_if(words, [&](std::string_view text) {
    return contains(text, ".") && parse_number(text) == value.number();
  });
  if (word != words.end()) {
    value.text = is_decimal_with_last_zero(*word) ? std::string(*word) : value.text;
    words.erase(word);
  }
}

}  // namespace

std::optional<ParamsFormat> params_format_of(std::string_view path) {
  const std::string name = lowercase(path);
  if (name.ends_with(".yaml") || name.ends_with(".yml")) {
    return ParamsFormat::Yaml;
  }
  if (name.ends_with(".json")) {
    return ParamsFormat::Json;
  }
  return name.ends_with(".toml") ? std::optional(ParamsFormat::Toml) : std::nullopt;
}

ParamsDocument parse_params(const std::string& bytes, ParamsFormat format, const std::string& name) {
  ParamsDocument document{.format = format};
  if (format == ParamsFormat::Toml) {
    document.root = tree_of(parse_toml(bytes, name));
    return document;
  }
  const std::string text = plain_text(bytes, name);
  if (format == ParamsFormat::Json) {
    try {
      document.root = parse_yaml(with_pairs_joined(text), name);
    } catch (const Error& error) {
      throw declaration_error(error.location(), replace_all(error.what(), "YAML", "JSON"), error.hint());
    }
    require_json(document.root);
  } else {
    document.root = parse_yaml(bytes, name);
    document.header = hydra_header(bytes);
    document.header += contains("\n" + text, "\n%YAML 1.1") ? "%YAML 1.1\n---\n" : "";
  }
  if (!document.root.is_map() && (format == ParamsFormat::Json || !document.root.is_null())) {
    throw declaration_error(document.root.location, "a file of params must be a mapping of keys to values");
  }
  return document;
}

std::string params_text(const ParamsDocument& document) {
  const Yaml& root = document.root;
  if (document.format == ParamsFormat::Json) {
    return json_text(root, "") + "\n";
  }
  std::string text = document.header;
  if (document.format == ParamsFormat::Toml) {
    write_toml(root, "", text);
    return text;
  }
  text += root.tag.empty() ? "" : yaml_tag(root.tag) + "\n";
  text += root.is_map() && root.items.empty() ? "{}\n" : "";
  write_yaml(root, "", text);
  return text;
}

std::string inline_text(const Yaml& node, ParamsFormat format) {
  if (node.is_null() || node.is_scalar()) {
    return format == ParamsFormat::Yaml && node.is_scalar() ? yaml_word(node.text, node.is_plain)
                                                            : json_text(node, "");
  }
  const auto text_of = [&](const Yaml& item) {
    return node.is_map() ? entry_text(item, format) : inline_text(item, format);
  };
  const std::string items = join(transformed(node.items, text_of), ", ");
  return node.is_list()                 ? "[" + items + "]"
         : format == ParamsFormat::Toml ? "{ " + items + " }"
                                        : "{" + items + "}";
}

std::string entry_text(const Yaml& node, ParamsFormat format) {
  const std::string key = format == ParamsFormat::Toml ? toml_key(node.key) + " = "
                                                       : yaml_word(node.key, node.key_is_plain) + ": ";
  return key + inline_text(node, format);
}

Value with_spelling(Value value, std::string_view text) {
  std::string spaced(text);
  std::ranges::replace_if(spaced, [](char letter) { return contains(",[]{}=", {&letter, 1}); }, ' ');
  std::vector<std::string_view> words = split(spaced, ' ');
  spell(value, words);
  return value;
}

Value param_value(const Yaml& node, ParamsFormat format) {
  if (node.is_null()) {
    return Value::of_string("null");
  }
  if (node.is_scalar()) {
    if (node.is_plain && format != ParamsFormat::Yaml) {
      const std::string text =
          is_non_finite_word(node.text) ? lowercase(replace_all(node.text, "inity", "")) : node.text;
      return with_spelling(parse_value(text), text);
    }
    return node.has_leading_zero() ? Value::of_string(node.text) : with_spelling(node.scalar(), node.text);
  }
  std::vector<const Yaml*> items = transformed(node.items, [](const Yaml& item) { return &item; });
  Value value{node.is_map() ? Value::Type::Table : Value::Type::List, {}, {}, {}};
  if (node.is_map()) {
    std::ranges::sort(items, {}, &Yaml::key);
    value.keys = transformed(items, &Yaml::key);
  }
  value.items = transformed(items, [&](const Yaml* item) { return param_value(*item, format); });
  return value;
}

bool has_clear_type(const Yaml& node, ParamsFormat format) {
  if (!node.is_scalar()) {
    return !node.is_null() &&
           std::ranges::all_of(node.items, [&](const Yaml& item) { return has_clear_type(item, format); });
  }
  if (param_value(node, format).type != Value::Type::String) {
    return true;
  }
  const bool is_reference = node.text.starts_with("${") && node.text.ends_with('}');
  const bool depends_on_parser = is_boolean_word(node) || numeral_of(node.text) != Numeral::None;
  return !is_reference && node.text != "???" && !(node.is_plain && depends_on_parser);
}

void set_param_value(Yaml& node, const Value& value, ParamsFormat format) {
  const Value before = param_value(node, format);
  if (before.json() == value.json()) {
    return;
  }
  if (!node.items.empty() && before.type == value.type && before.keys == value.keys &&
      before.items.size() == value.items.size()) {
    for (size_t i = 0; i < node.items.size(); ++i) {
      set_param_value(node.items[i], node.is_map() ? *value.find(node.items[i].key) : value.items[i], format);
    }
    return;
  }
  Yaml changed = node_of(value, format);
  if (node.is_plain && is_boolean_word(node) && is_boolean_word(changed)) {
    // In quotes, `no` would be a string, and so true.
    changed.text = changed.boolean(false) ? "true" : "false";
    changed.is_plain = true;
  } else if (node.is_plain && !before.is_number() && numeral_of(node.text) != Numeral::None &&
             numeral_of(node.text) == numeral_of(changed.text)) {
    changed.is_plain = changed.is_plain || format == ParamsFormat::Yaml || is_toml_value(changed.text);
  }
  changed.key = node.key;
  changed.key_is_plain = node.key_is_plain;
  changed.tag = changed.kind == node.kind ? node.tag : "";
  node = std::move(changed);
}

}  // namespace mlbuild
