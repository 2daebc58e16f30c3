#include "workspace/toml_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "base/saved_text.h"
#include "base/units.h"
#include "base/unless_failed.h"
#include "graph/flags.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

constexpr uint64_t kLargestFile = 64 * kMiB;
constexpr size_t kDeepestKey = 256;

Location location_in(const std::string& name, size_t line, size_t column) {
  return {std::make_shared<const std::string>(name), static_cast<uint32_t>(line),
          static_cast<uint32_t>(column)};
}

/// The offset just after the string or comment that starts at `at`.
size_t skip_text(std::string_view text, size_t at) {
  const char mark = text[at];
  if (mark == '#') {
    return std::min(text.find('\n', at), text.size());
  }
  const std::string end(text.substr(at).starts_with(std::string(3, mark)) ? 3 : 1, mark);
  for (at += end.size(); at < text.size(); at += mark == '"' && text[at] == '\\' ? 2 : 1) {
    if (text.substr(at).starts_with(end)) {
      return end.size() == 1 ? at + 1 : std::min(text.find_first_not_of(mark, at), text.size());
    }
  }
  return text.size();
}

/// toml++ limits the nesting of values but not that of dotted keys, which it walks by recursion.
void refuse_deep_keys(std::string_view text, const std::string& name) {
  if (static_cast<size_t>(std::ranges::count(text, '.')) <= kDeepestKey) {
    return;
  }
  size_t dots = 0;
  for (size_t at = 0; at < text.size();) {
    const char letter = text[at];
    if (letter == '"' || letter == '\'' || letter == '#') {
      at = skip_text(text, at);
      continue;
    }
    dots = letter == '\n' || letter == ',' ? 0 : dots + static_cast<size_t>(letter == '.');
    if (dots > kDeepestKey) {
      throw declaration_error(
          location_in(name, std::ranges::count(text.substr(0, at), '\n') + 1, 1),
          fmt::format("keys are nested more than {} deep, which is the limit", kDeepestKey));
    }
    ++at;
  }
}

std::string syntax_hint(std::string_view text, const toml::parse_error& error) {
  std::string_view section = "name";
  std::string_view line;
  for (size_t number = 0; number < error.source().begin.line && !text.empty(); ++number) {
    line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.starts_with('[') && contains(line, "]")) {
      section = line.substr(1, line.find(']') - 1);
    }
  }
  if (contains(error.description(), "inline table") &&
      std::ranges::count(line, '{') > std::ranges::count(line, '}')) {
    return fmt::format("TOML 1.0 keeps {{ ... }} on one line; for several, write a [{}.{}] table", section,
                       trim(line.substr(0, line.find('='))));
  }
  if (contains(error.description(), "escape sequence")) {
    return "inside \"...\" a backslash starts an escape; inside '...' it is plain text";
  }
  return contains(error.description(), "utf-8") ? "save the file as UTF-8" : "";
}

Value value_of(const toml::node& node) {
  if (const auto* text = node.as_string()) {
    return Value::of_string(text->get());
  }
  if (const auto* integer = node.as_integer()) {
    return Value::of_integer(integer->get());
  }
  if (const auto* number = node.as_floating_point()) {
    return Value::of_float(number->get());
  }
  if (const auto* truth = node.as_boolean()) {
    return Value::of_boolean(truth->get());
  }
  Value value;
  if (const toml::array* array = node.as_array()) {
    value.type = Value::Type::List;
    value.items = transformed(*array, value_of);
  } else if (const toml::table* table = node.as_table()) {
    value.type = Value::Type::Table;
    for (const auto& [key, item] : *table) {
      value.keys.emplace_back(key.str());
      value.items.push_back(value_of(item));
    }
  } else {
    std::ostringstream text;
    node.visit([&](const auto& time) { text << time; });
    value.text = text.str();
  }
  return value;
}

Location location_of(const toml::source_region& region) {
  return {region.path, region.begin.line, region.begin.column};
}

}  // namespace

toml::table parse_toml(std::string text, const std::string& name) {
  text = plain_text(std::move(text), name);
  refuse_deep_keys(text, name);
  try {
    return toml::parse(text, name);
  } catch (const std::bad_alloc&) {
    throw out_of_memory(fmt::format("as it read {}, which has {}", printable(name), size_text(text.size())));
  } catch (const toml::parse_error& error) {
    const toml::source_position place = error.source().begin;
    throw declaration_error(location_in(name, place.line, place.column),
                            replace_all(error.description(), "Error while parsing", "malformed"),
                            syntax_hint(text, error));
  }
}

toml::table read_toml(const std::string& path, const std::string& name) {
  return parse_toml(read_toml_text(path, name), name);
}

std::string read_toml_text(const std::string& path, const std::string& name) {
  const Descriptor file = try_open(path, O_RDONLY | O_NONBLOCK);
  if (!file) {
    throw declaration_error(location_in(name, 1, 1), system_failure("read", name).what());
  }
  const FileStatus status = status_of(file);
  if (!status.is_file() || status.size > kLargestFile) {
    throw declaration_error(
        location_in(name, 1, 1),
        status.is_file() ? fmt::format("the file is larger than the limit of {}", size_text(kLargestFile))
                         : "this is not a regular file");
  }
  return read_all(file, path);
}

Value parse_value(const std::string& text) {
  // In an array, a comment or a second key after the value is malformed rather than ignored.
  const auto document = unless_failed([&] { return parse_toml("value = [" + text + "]", ""); });
  const toml::array* items = document && document->size() == 1 ? document->at("value").as_array() : nullptr;
  const bool is_one_value = items != nullptr && items->size() == 1 && !trim(text).ends_with(',');
  return is_one_value ? value_of(items->front()) : Value::of_string(text);
}

Strings toml_lines(std::string text, const std::string& name) {
  std::istringstream stream(plain_text(std::move(text), name));
  Strings lines;
  for (std::string line; std::getline(stream, line);) {
    lines.push_back(line);
  }
  return lines;
}

void keep_spelling(Value& value, const toml::node& node, const Strings& lines) {
  if (const toml::array* array = node.as_array()) {
    for (size_t i = 0; i < array->size(); ++i) {
      keep_spelling(value.items.at(i), (*array)[i], lines);
    }
  } else if (node.is_floating_point()) {
    const toml::source_position start = node.source().begin;
    std::string line = lines.at(start.line - 1);
    std::erase_if(line, [](char byte) { return (byte & 0xC0) == 0x80; });  // Columns count characters.
    const std::string rest = line.substr(start.column - 1);
    const Value spelled = value_as_typed(rest.substr(0, rest.find_first_not_of("0123456789+-._eE")));
    value = spelled.type == Value::Type::Float ? spelled : value;
  }
}

Location location_of(const toml::node& node) {
  return location_of(node.source());
}

Location location_of(const toml::key& key) {
  return location_of(key.source());
}

Setting Setting::part(const toml::node& node, std::string_view subkey) const {
  return {node, owner_, key_, subkey_ + (subkey_.empty() || subkey.empty() ? "" : ".") + std::string(subkey)};
}

Error Setting::error(std::string_view problem, std::string hint) const {
  const std::string path = fmt::format("{}{}{}", key_, subkey_.empty() ? "" : ".", subkey_);
  return declaration_error(location(), fmt::format("{}: {} {}", owner_, printable(path), problem),
                           std::move(hint));
}

Error Setting::wrong_type(std::string_view wanted, std::string hint) const {
  std::ostringstream type;
  type << node_.type();
  const std::string_view article = node_.is_array() || node_.is_integer() ? "an" : "a";
  const std::string_view noun = node_.is_floating_point() ? " number" : "";
  return error(fmt::format("must be {}, not {} {}{}", wanted, article, type.str(), noun), std::move(hint));
}

std::string Setting::string() const {
  if (!node_.is_string()) {
    throw wrong_type("a string");
  }
  const std::string& text = node_.as_string()->get();
  if (text.find('\0') != std::string::npos) {
    throw error("holds a NUL character");
  }
  return text;
}

bool Setting::boolean() const {
  if (!node_.is_boolean()) {
    throw wrong_type("true or false");
  }
  return node_.as_boolean()->get();
}

int Setting::integer(int least) const {
  constexpr int kMost = 1'000'000;
  if (!node_.is_integer()) {
    throw wrong_type("an integer");
  }
  const int64_t number = node_.as_integer()->get();
  if (number < least || number > kMost) {
    throw error(fmt::format("must be from {} to {}", least, kMost));
  }
  return static_cast<int>(number);
}

double Setting::number() const {
  if (!node_.is_number()) {
    throw wrong_type("a number");
  }
  return value().number();
}

Strings Setting::strings() const {
  return transformed(array(), [this](const toml::node& item) { return part(item).string(); });
}

const toml::array& Setting::array() const {
  if (!node_.is_array()) {
    throw wrong_type("an array", node_.is_string() ? fmt::format("write [{}]", value().json()) : "");
  }
  return *node_.as_array();
}

const toml::table& Setting::table() const {
  if (!node_.is_table()) {
    throw wrong_type("a table", "a table looks like { name = \"value\" }");
  }
  return *node_.as_table();
}

const toml::table& Setting::table_of(const Strings& known) const {
  for (const auto& [key, item] : table()) {
    if (!contains(known, key.str())) {
      const Error unknown = error("has no key " + quote(key.str()));
      throw declaration_error(location_of(key), unknown.what(), choice_hint(key.str(), known));
    }
  }
  return table();
}

std::vector<std::pair<const toml::key&, Setting>> Setting::entries(const Strings& known) const {
  std::vector<std::pair<const toml::key&, Setting>> all;
  for (const auto& [key, node] : known.empty() ? table() : table_of(known)) {
    all.emplace_back(key, part(node, key.str()));
  }
  return all;
}

Value Setting::value() const {
  return value_of(node_);
}

}  // namespace mlbuild
