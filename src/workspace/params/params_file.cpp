#include "workspace/params/params_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/path.h"

namespace mlbuild {
namespace {

/// A mapping with keys is a group of params. Anything else, a list too, is one param.
bool is_group(const Yaml& node) {
  return node.is_map() && !node.items.empty();
}

/// Calls `visit` with the dotted name and the node of each param.
template <class Node, class Visit>
void visit_params(Node& group, const std::string& prefix, const Visit& visit) {
  for (Node& item : group.items) {
    if (is_group(item)) {
      visit_params(item, prefix + item.key + ".", visit);
    } else {
      visit(prefix + item.key, item);
    }
  }
}

bool is_at_or_below(std::string_view name, std::string_view key) {
  return key.empty() || (name.starts_with(key) && (name.size() == key.size() || name[key.size()] == '.'));
}

auto* find_sorted(auto& params, std::string_view name) {
  const auto found = std::ranges::lower_bound(params, name, {}, &Named<Value>::name);
  return found != params.end() && found->name == name ? &*found : nullptr;
}

/// The key that an interpolation of OmegaConf names, given the text after its `${` in the value of `name`.
std::optional<std::string> interpolated_key(std::string_view text, std::string name) {
  text = trim(text);
  for (const std::string_view resolver :
       {"oc.select:", "oc.dict.keys:", "oc.dict.values:", "oc.deprecated:"}) {
    if (text.starts_with(resolver)) {
      text.remove_prefix(std::min(text.find_first_not_of(" '\"", resolver.size()), text.size()));
    }
  }
  const size_t end = text.find_first_of("}:,$'\"");
  if (end == std::string_view::npos || text[end] == ':') {
    return std::nullopt;
  }
  std::string key = replace_all(replace_all(trim(text.substr(0, end)), "[", "."), "]", "");
  if (text[end] == '$') {
    // The rest is computed, so it may be any key of the group.
    key.erase(key.rfind('.') + 1);
  }
  if (text.starts_with('.')) {
    for (; key.starts_with('.'); key.erase(0, 1)) {
      name.erase(contains(name, ".") ? name.rfind('.') : 0);
    }
    key = name + "." + key;
  }
  const std::vector<std::string_view> parts = split(key, '.');
  return join(Strings(parts.begin(), parts.end()), ".");
}

class Selection {
 public:
  explicit Selection(const Yaml& root) {
    visit_params(root, "",
                 [&](const std::string& name, const Yaml& node) { all_.emplace_back(name, &node); });
  }

  /// Says whether the file has that key.
  bool add(std::string_view key) {
    bool found = key.empty();
    for (const auto& [name, node] : all_) {
      if (is_at_or_below(name, key)) {
        take(name, *node);
        found = true;
      }
    }
    return found;
  }

  void add_interpolated() {
    while (!wanted_.empty()) {
      const std::string key = wanted_.extract(wanted_.begin()).value();
      for (const auto& [name, node] : all_) {
        if (is_at_or_below(name, key) || is_at_or_below(key, name)) {
          take(name, *node);
        }
      }
    }
  }

  bool is_whole() const { return taken_.size() == all_.size(); }

  /// Adds the keys with one of these names that were left out of a group that the step sees.
  void add_missing(const Yaml& group, const std::string& prefix, const std::set<std::string>& names) {
    for (const Yaml& item : group.items) {
      const std::string name = prefix + item.key;
      const auto below = names.lower_bound(name + ".");
      const bool is_read_whole = names.contains("*") || names.contains(item.key + ".*");
      if (!is_read_whole && is_group(item) && has_taken(item)) {
        add_missing(item, name + ".", names);
      } else if (is_read_whole || names.contains(item.key) || names.contains(name) ||
                 (below != names.end() && is_at_or_below(*below, name))) {
        add(name);
      }
    }
  }

  /// What is left of a group.
  Yaml part_of(const Yaml& group) const {
    Yaml part{.kind = group.kind, .key = group.key, .tag = group.tag, .key_is_plain = group.key_is_plain};
    for (const Yaml& item : group.items) {
      if (taken_.contains(&item)) {
        part.items.push_back(item);
      } else if (Yaml inner = is_group(item) ? part_of(item) : Yaml(); !inner.items.empty()) {
        part.items.push_back(std::move(inner));
      }
    }
    return part;
  }

  /// The keys with as many parts as `key`, or fewer if they end sooner.
  Strings keys_like(std::string_view key) const {
    Strings keys;
    for (const auto& entry : all_) {
      std::vector<std::string_view> parts = split(entry.first, '.');
      parts.resize(std::min(parts.size(), split(key, '.').size()));
      keys.push_back(join(Strings(parts.begin(), parts.end()), "."));
    }
    sort_unique(keys);
    return keys;
  }

 private:
  bool has_taken(const Yaml& node) const {
    return taken_.contains(&node) ||
           std::ranges::any_of(node.items, [&](const Yaml& item) { return has_taken(item); });
  }

  void take(const std::string& name, const Yaml& node) {
    if (taken_.insert(&node).second) {
      note_interpolations(name, node);
    }
  }

  void note_interpolations(const std::string& name, const Yaml& node) {
    const std::string_view text = node.text;
    for (size_t at = text.find("${"); at != std::string_view::npos; at = text.find("${", at + 2)) {
      if (const std::optional<std::string> key = interpolated_key(text.substr(at + 2), name)) {
        wanted_.insert(*key);
      }
    }
    for (const Yaml& item : node.items) {
      note_interpolations(name + "." + (node.is_map() ? item.key : "0"), item);
    }
  }

  std::vector<std::pair<std::string, const Yaml*>> all_;
  std::set<const Yaml*> taken_;
  std::set<std::string> wanted_;
};

/// A key that is missing from such a file silently takes its value from another.
bool is_merged_by_hydra(const ParamsDocument& document) {
  return contains(document.header, "@package") ||
         (document.format == ParamsFormat::Yaml && document.root["defaults"].is_list());
}

/// The overridden params of a file, and what they mean for its aliases.
class Overrides {
 public:
  Overrides(const ParamsFile& file, const std::vector<Named<Value>>& values) : file_(file) {
    visit_params(file.document.root, "", [&](const std::string& name, const Yaml& node) {
      const Named<Value>* original = find_sorted(file.params, name);
      const Named<Value>* given = find_sorted(values, name);
      if (given != nullptr && file.is_overridden(*given)) {
        by_node_[node.id] = given;
        if (given->value.json() != original->value.json()) {
          changed_ = name;
          note_items(node, *given);
        }
      }
    });
  }

  /// One param that differs from the file's value; empty if none does.
  const std::string& changed() const { return changed_; }

  /// The value of a node that is, or holds, an alias of an overridden param, and is not overridden itself.
  std::optional<Value> through_aliases(const std::string& name, const Yaml& node) const {
    if (by_node_.empty() || by_node_.contains(node.id)) {
      return std::nullopt;
    }
    Value value = param_value(node, file_.document.format);
    return follow(name, node, value) ? std::optional(std::move(value)) : std::nullopt;
  }

 private:
  void note_items(const Yaml& node, const Named<Value>& list) {
    for (const Yaml& item : node.items) {
      replaced_lists_[item.id] = &list;
      note_items(item, list);
    }
  }

  bool follow(const std::string& name, const Yaml& node, Value& value) const {
    for (auto id = node.copy_of.rbegin(); id != node.copy_of.rend(); ++id) {
      if (const auto given = by_node_.find(*id); given != by_node_.end()) {
        value = given->second->value;
        return true;
      }
      if (const auto list = replaced_lists_.find(*id); list != replaced_lists_.end()) {
        throw declaration_error(
            node.location,
            fmt::format("the override of {} replaces the anchor that {} is an alias of",
                        quote(list->second->name), quote(name)),
            fmt::format("override {} too, or move the anchor to a key of its own", quote(name)));
      }
    }
    bool follows = false;
    for (size_t i = 0; i < node.items.size(); ++i) {
      const size_t place =
          node.is_map() ? std::ranges::find(value.keys, node.items[i].key) - value.keys.begin() : i;
      follows = follow(name, node.items[i], value.items[place]) || follows;
    }
    return follows;
  }

  const ParamsFile& file_;
  std::map<size_t, const Named<Value>*> by_node_;
  std::map<size_t, const Named<Value>*> replaced_lists_;  ///< By the id of each node inside one.
  std::string changed_;
};

}  // namespace

ParamsFile ParamsFile::select(const ParamsDocument& whole, const std::vector<ParamsEntry>& entries,
                              std::string_view owner,
                              const std::function<std::set<std::string>()>& optional_keys) {
  Selection selection(whole.root);
  for (const ParamsEntry& entry : entries) {
    if (!selection.add(entry.key)) {
      throw declaration_error(
          entry.location, fmt::format("{}: {} has no key {}", owner, printable(entry.path), quote(entry.key)),
          choice_hint(entry.key, selection.keys_like(entry.key)));
    }
  }
  selection.add_interpolated();

  ParamsFile file{entries.at(0).path, {whole.format, whole.header, selection.part_of(whole.root)}, {}};
  visit_params(file.document.root, "", [&](const std::string& name, const Yaml& node) {
    file.params.push_back({name, param_value(node, whole.format), node.location});
  });
  std::ranges::stable_sort(file.params, {}, &Named<Value>::name);
  if (const auto twice = std::ranges::adjacent_find(file.params, {}, &Named<Value>::name);
      twice != file.params.end()) {
    throw declaration_error(std::next(twice)->location,
                            fmt::format("{}: two keys have the dotted name {}", owner, quote(twice->name)),
                            "rename one, or list the file in srcs instead");
  }
  if (!selection.is_whole()) {
    if (is_merged_by_hydra(whole)) {
      selection.add("");
    } else {
      selection.add_missing(whole.root, "", optional_keys());
    }
    selection.add_interpolated();
    file.document.root = selection.part_of(whole.root);
  }
  return file;
}

bool ParamsFile::fixes_type_of(std::string_view name) const {
  bool is_fixed = false;
  visit_params(document.root, "", [&](const std::string& other, const Yaml& node) {
    is_fixed = is_fixed || (other == name && has_clear_type(node, document.format));
  });
  return is_fixed;
}

bool ParamsFile::is_overridden(const Named<Value>& given) const {
  // An override has the place that gave it, and so counts even if it repeats the file's value.
  const Named<Value>* original = find_sorted(params, given.name);
  return original != nullptr && given.location.file != original->location.file;
}

std::string ParamsFile::text_for(const std::vector<Named<Value>>& values) const {
  const Overrides overrides(*this, values);
  ParamsDocument shown = document;
  visit_params(shown.root, "", [&](const std::string& name, Yaml& node) {
    const Named<Value>* original = find_sorted(params, name);
    const Named<Value>* given = find_sorted(values, name);
    if (const std::optional<Value> value = overrides.through_aliases(name, node)) {
      set_param_value(node, *value, shown.format);
    } else if (original != nullptr && given != nullptr && given->value.json() != original->value.json()) {
      set_param_value(node, given->value, shown.format);
    }
  });
  return params_text(shown);
}

const ParamsFile* file_of_param(const Target& target, std::string_view name) {
  for (const std::shared_ptr<const ParamsFile>& file : target.params_files) {
    if (find_sorted(file->params, name) != nullptr) {
      return file.get();
    }
  }
  return nullptr;
}

void propagate_overrides(Target& target) {
  for (const std::shared_ptr<const ParamsFile>& file : target.params_files) {
    const Overrides overrides(*file, target.params);
    for (const Input& input : target.inputs) {
      if (!overrides.changed().empty() && input.is_path() && !leaves_folder(input.path) &&
          is_within(file->path, input.path)) {
        throw target.error(input.location,
                           fmt::format("the input {} would give the step {} without the override of {}",
                                       input.name, printable(file->path), quote(overrides.changed())),
                           "list it in srcs instead, and give the command its path");
      }
    }
    visit_params(file->document.root, "", [&](const std::string& name, const Yaml& node) {
      const Named<Value>* original = find_sorted(file->params, name);
      Named<Value>* param = find_sorted(target.params, name);
      if (original == nullptr || param == nullptr) {
        return;
      }
      if (std::optional<Value> value = overrides.through_aliases(name, node)) {
        param->value = std::move(*value);
      } else if (file->is_overridden(*param) &&
                 param->value.json() == param_value(node, file->document.format).json()) {
        param->value = original->value;  // The file's own spelling, such as 0.10, changes nothing.
      }
    });
  }
}

}  // namespace mlbuild
