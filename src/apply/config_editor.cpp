#include "apply/config_editor.h"

#include <ranges>

#include "apply/entry_place.h"
#include "base/unless_failed.h"

namespace mlbuild::apply {
namespace {

template <class Node>
Node* node_at(Node& root, const Strings& keys) {
  Node* node = &root;
  for (const std::string& key : keys) {
    size_t index = 0;
    while (index < node->items.size() &&
           key != (node->is_list() ? std::to_string(index) : node->items[index].key)) {
      ++index;
    }
    if (index == node->items.size()) {
      return nullptr;
    }
    node = &node->items[index];
  }
  return node;
}

Strings parent_keys(const Strings& keys) {
  return {keys.begin(), keys.end() - 1};
}

/// Whether `parsed` has what was `expected`. An alias may have followed its anchor, and a table may have gone
/// with its last key.
bool is_as_expected(const Yaml& expected, const Yaml& parsed) {
  if (!parsed.copy_of.empty()) {
    return true;
  }
  if (!expected.is_map() || !parsed.is_map()) {
    return expected.is_list() && parsed.is_list()
               ? std::ranges::equal(expected.items, parsed.items, is_as_expected)
               : is_spelled_alike(expected, parsed);
  }
  const auto is_kept = [&](const Yaml& item) {
    const Yaml* found = parsed.find(item.key);
    return found != nullptr ? is_as_expected(item, *found) : item.is_map() && item.items.empty();
  };
  const auto is_known = [&](const Yaml& item) {
    return expected.find(item.key) != nullptr || !item.copy_of.empty();
  };
  return std::ranges::all_of(expected.items, is_kept) && std::ranges::all_of(parsed.items, is_known);
}

std::string spliced(std::string text, size_t from, size_t to, std::string_view part) {
  return text.replace(from, to - from, part);
}

/// A line break, and the indentation that leads to the column of `at`.
std::string break_for(const std::string& text, size_t at) {
  std::string indent = text.substr(line_start(text, at), at - line_start(text, at));
  std::ranges::replace_if(indent, [](char letter) { return letter != '\t'; }, ' ');
  return (contains(text, "\r\n") ? "\r\n" : "\n") + indent;
}

bool starts_its_line(std::string_view text, size_t at) {
  return trim(text.substr(line_start(text, at), at - line_start(text, at))).empty();
}

}  // namespace

bool is_spelled_alike(const Yaml& first, const Yaml& second) {
  if (first.kind != second.kind || first.items.size() != second.items.size()) {
    return false;
  }
  if (first.is_map()) {
    return std::ranges::all_of(first.items, [&](const Yaml& item) {
      const Yaml* other = second.find(item.key);
      return other != nullptr && is_spelled_alike(item, *other);
    });
  }
  return first.is_scalar() ? first.text == second.text && first.is_plain == second.is_plain
                           : std::ranges::equal(first.items, second.items, is_spelled_alike);
}

Strings with_key(Strings keys, std::string key) {
  keys.push_back(std::move(key));
  return keys;
}

ConfigEditor::ConfigEditor(std::string text, ParamsFormat format, std::string name)
    : text_(std::move(text)),
      format_(format),
      name_(std::move(name)),
      root_(parse_as_spelled(text_, format_, name_)) {}

const Yaml* ConfigEditor::find(const Strings& keys) const {
  return node_at(root_, keys);
}

bool ConfigEditor::accept(std::string text, const Strings& keys, const Yaml* value) {
  std::optional<Yaml> parsed = unless_failed([&] { return parse_as_spelled(text, format_, name_); });
  const Yaml* found = parsed ? node_at(*parsed, keys) : nullptr;
  if (!parsed ||
      (value != nullptr ? found == nullptr || !is_spelled_alike(*found, *value) : found != nullptr)) {
    return false;
  }
  Yaml expected = root_;
  Yaml& parent = *node_at(expected, parent_keys(keys));
  if (Yaml* old = node_at(expected, keys); old == nullptr) {
    parent.kind = Yaml::Kind::Map;
    parent.items.push_back(*found);
  } else if (found != nullptr) {
    *old = *found;
  } else {
    parent.items.erase(parent.items.begin() + (old - parent.items.data()));
  }
  if (!is_as_expected(expected, *parsed)) {
    return false;
  }
  text_ = std::move(text);
  root_ = std::move(*parsed);
  return true;
}

bool ConfigEditor::set(const Strings& keys, const Yaml& value, const std::optional<std::string>& after) {
  const Yaml* old = find(keys);
  if (old == nullptr) {
    return insert(keys, value, after);
  }
  if (is_spelled_alike(*old, value)) {
    return true;
  }
  const bool has_same_shape = old->kind == value.kind && !old->items.empty() && !value.items.empty() &&
                              (old->is_map() || old->items.size() == value.items.size());
  return (has_same_shape && old->copy_of.empty() && set_parts(keys, value)) || replace(keys, value);
}

/// That keeps the comments between them.
bool ConfigEditor::set_parts(const Strings& keys, const Yaml& value) {
  const ConfigEditor before = *this;
  bool could = true;
  for (size_t i = 0; i < value.items.size(); ++i) {
    could =
        could && set(with_key(keys, value.is_map() ? value.items[i].key : std::to_string(i)), value.items[i]);
  }
  for (const std::string& key : could&& value.is_map() ? find(keys)->keys() : Strings()) {
    could = could && (value.find(key) != nullptr || remove(with_key(keys, key)));
  }
  if (!could) {
    *this = before;
  }
  return could;
}

bool ConfigEditor::replace(const Strings& keys, const Yaml& value) {
  const std::optional<EntryPlace> place = find_place(text_, format_, keys);
  if (!place) {
    // Only a key that YAML merges in has no place, and it can be given beside the merge.
    return format_ == ParamsFormat::Yaml && insert(keys, value, {});
  }
  if (const std::optional<EntryPlace> first = find(keys)->is_list() && !find(keys)->items.empty()
                                                  ? find_place(text_, format_, with_key(keys, "0"))
                                                  : std::nullopt;
      first && !first->is_in_brackets && first->start > place->value && value.is_list() &&
      !value.items.empty()) {
    const size_t dash = text_.rfind('-', first->start - 1);
    const Strings items =
        transformed(value.items, [&](const Yaml& item) { return "- " + inline_text(item, format_); });
    return accept(spliced(text_, dash, place->end, join(items, break_for(text_, dash))), keys, &value);
  }
  // A script stays readable.
  if (format_ == ParamsFormat::Toml && !value.is_plain && contains(value.text, "\n") &&
      accept(spliced(text_, place->value, place->end, "'''\n" + value.text + "'''"), keys, &value)) {
    return true;
  }
  const bool needs_space =
      format_ == ParamsFormat::Yaml && !contains(" [,", text_.substr(place->value - 1, 1));
  const bool meets_comment = text_.substr(place->end).starts_with('#');
  const std::string text =
      (needs_space ? " " : "") + inline_text(value, format_) + (meets_comment ? " " : "");
  return accept(spliced(text_, place->value, place->end, text), keys, &value);
}

bool ConfigEditor::insert(const Strings& keys, const Yaml& value, const std::optional<std::string>& after) {
  const Strings above = parent_keys(keys);
  Yaml entry = value;
  entry.key = keys.back();
  entry.key_is_plain = value.key == entry.key && value.key_is_plain;
  const Yaml alone{.kind = Yaml::Kind::Map, .items = {entry}};
  const Yaml* parent = find(above);
  if (parent == nullptr) {
    return insert(above, alone, {});
  }
  const std::string text = entry_text(entry, format_);
  const bool goes_first = after && after->empty();
  Strings siblings = parent->is_map() ? parent->keys() : Strings();
  if (!goes_first) {
    std::ranges::stable_partition(siblings, [&](const std::string& key) { return key != after; });
    std::ranges::reverse(siblings);
  }
  siblings.emplace_back("<<");  // All the keys of a table may be merged in.
  for (const std::string& sibling : siblings) {
    const std::optional<EntryPlace> place = find_place(text_, format_, with_key(above, sibling));
    if (!place || place->is_header) {
      continue;
    }
    const std::string line = text_.substr(place->start, place->key - place->start) + text;
    const bool shares_line = place->is_in_brackets && !starts_its_line(text_, place->start);
    const std::string gap =
        (place->is_in_brackets ? "," : "") + (shares_line ? " " : break_for(text_, place->start));
    const size_t at = goes_first              ? place->start
                      : place->is_in_brackets ? place->end
                                              : line_end(text_, place->end);
    return accept(spliced(text_, at, at, goes_first ? line + gap : gap + line), keys, &value);
  }
  const std::optional<EntryPlace> place = find_place(text_, format_, above);
  if (place && place->is_header) {
    return accept(spliced(text_, place->end, place->end, break_for(text_, place->start) + text), keys,
                  &value);
  }
  if (above.empty()) {
    const size_t top = line_start(text_, 0);
    return accept(spliced(text_, top, top, text + break_for(text_, top)), keys, &value);
  }
  return place && parent->items.empty() && replace(above, alone);
}

bool ConfigEditor::remove(const Strings& keys) {
  if (find(keys) == nullptr) {
    return true;
  }
  const Strings above = parent_keys(keys);
  if (const std::optional<EntryPlace> whole = find_place(text_, format_, above);
      whole && !whole->is_header && find(above)->items.size() == 1) {
    return remove(above);
  }
  const std::optional<EntryPlace> place = find_place(text_, format_, keys);
  if (!place) {
    return false;
  }
  size_t from = place->start;
  size_t to = place->end;
  if (!place->is_in_brackets) {
    from = line_start(text_, from);
    to = std::min(text_.find('\n', to), text_.size() - 1) + 1;
  } else if (const size_t next = text_.find_first_not_of(" \t\r\n", to);
             text_.substr(next).starts_with(',')) {
    to = text_.find_first_not_of(" \t\r\n", next + 1);
  } else if (const size_t last = text_.find_last_not_of(" \t\r\n", from - 1); text_[last] == ',') {
    from = last;
  }
  return accept(spliced(text_, from, to, ""), keys, nullptr);
}

}  // namespace mlbuild::apply
