#include "apply/entry_place.h"

#include <yaml-cpp/yaml.h>

#include "workspace/toml_file.h"

namespace mlbuild::apply {
namespace {

size_t mark_size(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
}

size_t first_of(std::string_view text, std::string_view letters, size_t at) {
  return std::min(text.find_first_of(letters, at), text.size());
}

size_t after_spaces(std::string_view text, size_t at) {
  return std::min(text.find_first_not_of(" \t", at), text.size());
}

bool is_one_of(std::string_view text, size_t at, std::string_view letters) {
  return at < text.size() && letters.find(text[at]) != std::string_view::npos;
}

size_t string_end(std::string_view text, size_t at, ParamsFormat format) {
  const char mark = text[at];
  const bool is_triple = format == ParamsFormat::Toml && text.substr(at).starts_with(std::string(3, mark));
  const std::string end(is_triple ? 3 : 1, mark);
  for (at += end.size(); at < text.size(); ++at) {
    if ((mark == '"' && text[at] == '\\') ||
        (format == ParamsFormat::Yaml && mark == '\'' && text.substr(at).starts_with("''"))) {
      ++at;
    } else if (text.substr(at).starts_with(end)) {
      return std::min(text.find_first_not_of(mark, at), text.size());
    }
  }
  return text.size();
}

/// The end of a string, of brackets, or of unquoted text.
size_t value_end(std::string_view text, size_t at, ParamsFormat format, bool is_in_brackets) {
  if (is_one_of(text, at, "\"'")) {
    return string_end(text, at, format);
  }
  if (is_one_of(text, at, "[{")) {
    for (++at; at < text.size() && !is_one_of(text, at, "]}");) {
      at = text[at] == '#'                     ? line_end(text, at)
           : is_one_of(text, at, " \t\r\n,:=") ? at + 1
                                               : std::max(at + 1, value_end(text, at, format, true));
    }
    return std::min(at + 1, text.size());
  }
  const bool is_toml = format == ParamsFormat::Toml;
  std::string_view word = text.substr(at, first_of(text, is_in_brackets ? ",]}\r\n" : "\r\n", at) - at);
  word = word.substr(0, is_toml ? word.find_first_of("#=") : std::min(word.find(" #"), word.find("\t#")));
  return at + trim(is_in_brackets ? word.substr(0, word.find(": ")) : word).size();
}

size_t offset_of(std::string_view text, const toml::source_position& position) {
  size_t at = mark_size(text);
  for (size_t line = 1; line < position.line; ++line) {
    at = first_of(text, "\n", at) + 1;
  }
  // A column is a character of UTF-8.
  for (size_t column = 1; column < position.column; ++column) {
    do {
      ++at;
    } while (at < text.size() && (text[at] & 0xC0) == 0x80);
  }
  return std::min(at, text.size());
}

std::optional<EntryPlace> find_toml_place(const std::string& text, const Strings& keys) {
  const toml::table root = parse_toml(text, "");
  const toml::node* node = &root;
  EntryPlace place;
  for (const std::string& key : keys) {
    const toml::table* table = node->as_table();
    place.is_in_brackets = place.is_in_brackets || (table != nullptr ? table->is_inline() : true);
    node = table != nullptr ? table->get(key) : node->as_array()->get(std::stoul(key));
    if (node == nullptr) {
      return std::nullopt;
    }
    place.value = offset_of(text, node->source().begin);
    place.key = table != nullptr ? offset_of(text, table->find(key)->first.source().begin) : place.value;
  }
  const size_t before = text.find_last_of(place.is_in_brackets ? "{[,\n" : "\n", place.key - (place.key > 0));
  place.start = after_spaces(text, before == std::string::npos ? mark_size(text) : before + 1);
  if (node->is_table() && !is_one_of(text, place.value, "{")) {
    place.is_header = is_one_of(text, place.start, "[");
    place.end = line_end(text, place.start);
    return place.is_header ? std::optional(place) : std::nullopt;
  }
  place.end = value_end(text, place.value, ParamsFormat::Toml, place.is_in_brackets);
  return place;
}

void restore_spellings(Yaml& tree, const toml::node& node, std::string_view text) {
  if (node.is_floating_point()) {
    const size_t start = offset_of(text, node.source().begin);
    tree.text = text.substr(start, value_end(text, start, ParamsFormat::Toml, true) - start);
  }
  for (size_t i = 0; i < tree.items.size(); ++i) {
    Yaml& item = tree.items[i];
    restore_spellings(item, node.is_table() ? *node.as_table()->get(item.key) : *node.as_array()->get(i),
                      text);
  }
}

/// The end of the lines that belong to the key or item at `start`.
size_t block_end(std::string_view text, size_t start, size_t end) {
  const size_t column = start - line_start(text, start);
  for (size_t line = first_of(text, "\n", end) + 1; line < text.size();
       line = first_of(text, "\n", line) + 1) {
    const size_t word = after_spaces(text, line);
    if (word == text.size() || is_one_of(text, word, "#\r\n")) {
      continue;
    }
    if (word - line < column || (word - line == column && !text.substr(word).starts_with("- "))) {
      break;
    }
    end = line_end(text, word);
  }
  return end;
}

size_t after_key(std::string_view text, size_t key, ParamsFormat format) {
  if (is_one_of(text, key, "\"'")) {
    return first_of(text, ":", string_end(text, key, format)) + 1;
  }
  size_t at = first_of(text, ":", key) + 1;
  while (at < text.size() && !is_one_of(text, at, " \t\r\n")) {
    at = first_of(text, ":", at) + 1;
  }
  return at;
}

std::optional<EntryPlace> find_yaml_place(const std::string& text, ParamsFormat format, const Strings& keys) {
  const size_t skipped = mark_size(text);
  YAML::Node node = YAML::Load(text.substr(skipped));
  EntryPlace place;
  for (const std::string& key : keys) {
    place.is_in_brackets = place.is_in_brackets || node.Style() == YAML::EmitterStyle::Flow;
    if (node.IsSequence()) {
      node.reset(node[std::stoul(key)]);
      place.key = place.value = skipped + node.Mark().pos;
      continue;
    }
    const auto entry =
        std::find_if(node.begin(), node.end(), [&](const auto& each) { return each.first.Scalar() == key; });
    if (entry == node.end()) {
      return std::nullopt;
    }
    place.key = skipped + entry->first.Mark().pos;
    place.value = after_key(text, place.key, format);
    node.reset(entry->second);
  }
  place.start = place.key;
  place.value = after_spaces(text, place.value);
  while (is_one_of(text, place.value, "&!")) {
    place.value = after_spaces(text, first_of(text, " \t\r\n", place.value));
  }
  if (place.is_in_brackets) {
    place.value = std::min(text.find_first_not_of(" \t\r\n", place.value), text.size());
  }
  place.end = is_one_of(text, place.value, "#\r\n|>")
                  ? block_end(text, place.start, place.value)
                  : value_end(text, place.value, format, place.is_in_brackets);
  return place;
}

}  // namespace

std::optional<EntryPlace> find_place(const std::string& text, ParamsFormat format, const Strings& keys) {
  // The parsers convert UTF-16, and so count other bytes.
  if (keys.empty() || text.find('\0') != std::string::npos) {
    return std::nullopt;
  }
  try {
    return format == ParamsFormat::Toml ? find_toml_place(text, keys) : find_yaml_place(text, format, keys);
  } catch (const YAML::Exception&) {
    return std::nullopt;
  }
}

Yaml parse_as_spelled(const std::string& text, ParamsFormat format, const std::string& name) {
  Yaml root = parse_params(text, format, name).root;
  if (format == ParamsFormat::Toml && text.find('\0') == std::string::npos) {
    restore_spellings(root, parse_toml(text, name), text);
  }
  return root;
}

size_t line_start(std::string_view text, size_t at) {
  const size_t before = text.substr(0, at).rfind('\n');
  return before == std::string_view::npos ? mark_size(text) : before + 1;
}

size_t line_end(std::string_view text, size_t at) {
  return first_of(text, "\r\n", at);
}

}  // namespace mlbuild::apply
