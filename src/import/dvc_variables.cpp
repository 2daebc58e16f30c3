#include "import/dvc_variables.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "base/path.h"

namespace mlbuild::import {
namespace {

struct Part {
  std::string text;
  bool is_variable = false;
};

/// Cuts text at each `${name}`. A backslash before one makes it text.
std::vector<Part> parts_of(std::string_view text) {
  std::vector<Part> parts;
  while (!text.empty()) {
    const size_t start = text.find("${");
    const size_t end = text.find('}', start);
    if (start != std::string_view::npos && start > 0 && text[start - 1] == '\\') {
      parts.push_back({std::string(text.substr(0, start - 1)) + "${"});
      text.remove_prefix(start + 2);
    } else if (end == std::string_view::npos) {
      parts.push_back({std::string(text)});
      break;
    } else {
      if (start > 0) {
        parts.push_back({std::string(text.substr(0, start))});
      }
      const std::string_view name = trim(text.substr(start + 2, end - start - 2));
      parts.push_back({replace_all(replace_all(name, "[", "."), "]", ""), true});
      text.remove_prefix(end + 1);
    }
  }
  return parts;
}

void merge_into(Yaml& into, const Yaml& from) {
  if (!into.is_map() || !from.is_map()) {
    throw from.error("is set twice among the variables",
                     "it is first set at " + printable(Note{into.location, {}}.place()));
  }
  for (const Yaml& entry : from.items) {
    const auto found = std::ranges::find(into.items, entry.key, &Yaml::key);
    if (found == into.items.end()) {
      into.items.push_back(entry);
    } else {
      merge_into(*found, entry);
    }
  }
}

/// These change how DVC writes a mapping's booleans and lists as options.
bool has_parsing_settings(const Project& project) {
  std::string folder = project.folder;
  while (folder.size() > 1 && !status_of(folder + "/.dvc").exists()) {
    folder = std::string(parent_path(folder));
  }
  const std::string settings = try_read_file(folder + "/.dvc/config").value_or("");
  return contains(settings, "[parsing]") &&
         (contains(settings, "boolean_optional") || contains(settings, "append"));
}

Error not_text(const std::string& name, const Yaml& user) {
  return declaration_error(
      user.location, fmt::format("${{{}}} is a list or a mapping, which cannot stand here", printable(name)),
      fmt::format("name one item, as in ${{{0}[0]}} or ${{{0}.key}}", printable(name)));
}

}  // namespace

Value dvc_value(const Yaml& node) {
  return node.is_null() ? Value::of_string("None") : node.scalar();
}

DvcVariables::DvcVariables(const Project& project) : project_(&project) {
  const std::string standard = "params.yaml";
  if (project.status(standard).exists()) {
    loaded_.insert(standard);
    merge(read_file(standard, {}));
  }
}

Yaml DvcVariables::read_file(const std::string& path, const Location& cause) {
  Yaml file = project_->load(path, cause);
  note_origins(file, path, "");
  return file;
}

void DvcVariables::note_origins(const Yaml& group, const std::string& path, const std::string& prefix) {
  const auto word = [](const Yaml& node) {
    return node.is_null() ? "null" : node.has_leading_zero() ? node.text : node.scalar().text;
  };
  for (const Yaml& entry : group.map()) {
    const std::string key = prefix + entry.key;
    if (entry.is_map()) {
      note_origins(entry, path, key + ".");
      continue;
    }
    if (std::ranges::any_of(entry.items, is_composite) || contains(key, "}") || trim(key) != key) {
      continue;
    }
    auto param = std::make_shared<ValueOrigin>(ValueOrigin{path, key, {}});
    for (const Yaml& item : entry.is_list() ? entry.items : std::vector{entry}) {
      param->words.push_back(word(item));
      (*origins_)[{*item.location.file, item.id}] = {param, false};
    }
    (*origins_)[{*entry.location.file, entry.id}] = {param, entry.is_scalar() && !entry.has_leading_zero()};
  }
}

const DvcVariables::Origin* DvcVariables::origin_of(const Yaml& node) const {
  const auto found = node.location.file ? origins_->find({*node.location.file, node.id}) : origins_->end();
  return found == origins_->end() ? nullptr : &found->second;
}

void DvcVariables::add_origin(Script& script, const Yaml& node) const {
  if (const Origin* origin = origin_of(node)) {
    script.add_origin(*origin->param);
  }
}

void DvcVariables::add_value(Script& script, const std::string& name, const Yaml& node,
                             const Location& location) const {
  if (const Origin* origin = origin_of(node); origin != nullptr && origin->is_same_text) {
    script.add_value(origin->param->key, dvc_value(node), location, origin->param->file);
  } else {
    script.add_value(name, dvc_value(node), location);
  }
}

/// Unlike a lone variable, each of these values is one word: DVC quotes them.
void DvcVariables::add_options(Script& options, const Yaml& map, const std::string& prefix) const {
  for (const Yaml& entry : map.items) {
    const std::string name = prefix + entry.key;
    if (entry.is_map()) {
      add_options(options, entry, name + ".");
      continue;
    }
    add_origin(options, entry);
    const bool is_flag = entry.is_scalar() && entry.scalar().type == Value::Type::Boolean;
    if ((is_flag && !entry.boolean(false)) || (entry.is_list() && entry.items.empty())) {
      continue;
    }
    options.add_code((options.pasted().ends_with(' ') ? "" : " ") + shell_word("--" + name));
    if (entry.is_list()) {
      options.add_code(" ");
      options.add_value(name, list_of(transformed(entry.items, dvc_value)), entry.location);
    } else if (!is_flag) {
      options.add_code(" \"");
      add_value(options, name, entry, entry.location);
      options.add_code("\"");
    }
  }
}

void DvcVariables::load(const Yaml& vars, const std::string& folder) {
  for (const Yaml& entry : vars.list()) {
    if (entry.is_scalar()) {
      load_file(entry, folder);
    } else {
      merge(entry);
    }
  }
}

void DvcVariables::load_file(const Yaml& entry, const std::string& folder) {
  const size_t colon = entry.text.find(':');
  const std::string path = path_from(folder, entry.text.substr(0, colon));
  if (loaded_.contains(path)) {
    return;
  }
  if (path.ends_with(".toml") || path.ends_with(".py")) {
    throw entry.error("takes variables from " + quote(path) + ", and only YAML and JSON can be imported",
                      "copy the values into `vars`");
  }
  const Yaml file = read_file(path, entry.location);
  const std::string keys = colon == std::string::npos ? "" : entry.text.substr(colon + 1);
  Strings wanted = keys.empty() ? file.keys() : Strings();
  for (const std::string_view key : split(keys, ',')) {
    wanted.emplace_back(trim(key));
  }
  for (const std::string& key : wanted) {
    if (file.find(key) == nullptr) {
      throw entry.error(fmt::format("names the key {}, which {} lacks", quote(key), quote(path)),
                        spelling_hint(key, file.keys()));
    }
    if (loaded_.insert(path + ":" + key).second) {
      merge({.kind = Yaml::Kind::Map, .items = {file[key]}});
    }
  }
}

void DvcVariables::merge(const Yaml& map) {
  for (const Yaml& entry : map.map()) {
    Yaml merged = entry;
    if (const auto found = values_.find(entry.key); found != values_.end()) {
      merged = *found->second;
      merge_into(merged, entry);
    }
    set(entry.key, std::move(merged));
  }
}

void DvcVariables::set(const std::string& name, Yaml value) {
  values_[name] = std::make_shared<const Yaml>(std::move(value));
}

const Yaml& DvcVariables::select(const std::string& name, const Yaml& user) const {
  const auto missing = [&](std::string_view part, const Strings& known) {
    const std::string hint = spelling_hint(part, known);
    return declaration_error(user.location,
                             fmt::format("${{{}}} is in neither params.yaml nor `vars`", printable(name)),
                             hint.empty() ? "for a variable of the shell, write \\${NAME}" : hint);
  };
  const std::vector<std::string_view> path = split(name, '.');
  const auto root = values_.find(path.empty() ? "" : std::string(path[0]));
  if (root == values_.end()) {
    const auto known = std::views::keys(values_);
    throw missing(path.empty() ? "" : path[0], {known.begin(), known.end()});
  }
  const Yaml* node = root->second.get();
  for (size_t i = 1; i < path.size(); ++i) {
    const Yaml* next = node->is_map() ? node->find(path[i]) : nullptr;
    int64_t index = 0;
    if (node->is_list() && std::from_chars(path[i].begin(), path[i].end(), index).ptr == path[i].end()) {
      index += index < 0 ? std::ssize(node->items) : 0;
      next = index >= 0 && index < std::ssize(node->items) ? &node->items[index] : nullptr;
    }
    if (next == nullptr) {
      throw missing(path[i], node->is_map() ? node->keys() : Strings());
    }
    node = next;
  }
  return *node;
}

Yaml DvcVariables::resolve(const Yaml& node) const {
  const std::vector<Part> parts = parts_of(node.text);
  const bool is_variable = parts.size() == 1 && parts[0].is_variable;
  Yaml resolved = is_variable ? select(parts[0].text, node) : node;
  resolved.key = fill(node.key, node);
  resolved.location = node.location;
  resolved.id = node.id;
  if (!is_variable) {
    resolved.text = fill(node.text, node);
    resolved.is_plain = node.is_plain && resolved.text == node.text;
    for (Yaml& item : resolved.items) {
      item = resolve(item);
    }
  }
  return resolved;
}

std::string DvcVariables::fill(std::string_view text, const Yaml& node) const {
  std::string filled;
  for (const Part& part : parts_of(text)) {
    if (!part.is_variable) {
      filled += part.text;
      continue;
    }
    const Yaml& value = select(part.text, node);
    if (is_composite(value)) {
      throw not_text(part.text, node);
    }
    filled += dvc_value(value).text;
  }
  return filled;
}

Script DvcVariables::command(const Yaml& node) const {
  Script script;
  const std::vector<Part> parts = parts_of(trim(node.string()));
  if (parts.empty()) {
    throw node.error("is empty");
  }
  if (parts.size() == 1) {
    // A variable that is the whole command can only be meant as code.
    script.add_code(trim(fill(node.text, node)));
    if (parts[0].is_variable) {
      add_origin(script, select(parts[0].text, node));
    }
    return script;
  }
  for (const Part& part : parts) {
    if (!part.is_variable) {
      script.add_code(part.text);
      continue;
    }
    const Yaml& value = select(part.text, node);
    if (value.is_list()) {
      throw not_text(part.text, node);
    }
    if (value.is_map()) {
      if (has_parsing_settings(*project_)) {
        throw declaration_error(
            node.location,
            fmt::format("${{{}}} is a mapping, and the [parsing] settings of .dvc/config cannot be imported",
                        printable(part.text)),
            "write its options out in `cmd`");
      }
      add_options(script, value, "");
    } else {
      add_origin(script, value);
      add_value(script, part.text, value, node.location);
    }
  }
  return script;
}

}  // namespace mlbuild::import
