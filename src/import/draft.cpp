#include "import/draft.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/label.h"

namespace mlbuild::import {
namespace {

constexpr size_t kWidestLine = 110;
constexpr size_t kLongestName = 100;

std::string toml_string(std::string_view text) {
  return replace_all(quote(text), "\x7F", "\\u007f");
}

std::string toml_key(std::string_view key) {
  return is_name(key) ? std::string(key) : toml_string(key);
}

std::string toml_value(const Value& value) {
  if (value.type != Value::Type::List && value.type != Value::Type::Table) {
    return value.type == Value::Type::String ? toml_string(value.text) : value.text;
  }
  const bool is_table = value.type == Value::Type::Table;
  Strings members;
  for (size_t i = 0; i < value.items.size(); ++i) {
    members.push_back((is_table ? toml_key(value.keys[i]) + " = " : "") + toml_value(value.items[i]));
  }
  return is_table ? "{ " + join(members, ", ") + " }" : "[" + join(members, ", ") + "]";
}

std::string toml_script(const std::string& script) {
  const std::string flat = replace_all(replace_all(script, "\n", " "), "\t", " ");
  if (!contains(script, "\n") || contains(script, "'''") || printable(flat) != flat) {
    return toml_string(script);
  }
  return "'''\n" + script + "\n'''";
}

/// Writes a table's keys, and then as tables of their own those that are too long for a line.
std::string toml_table(const std::string& name, const Value& table, const std::string& command = {}) {
  std::string text = fmt::format("[{}]\n", name);
  std::string tables;
  for (size_t i = 0; i < table.keys.size(); ++i) {
    const std::string key = toml_key(table.keys[i]);
    const Value& value = table.items[i];
    const std::string line = fmt::format("{} = {}\n", key, toml_value(value));
    if (line.size() > kWidestLine && value.type == Value::Type::Table && !contains(name, ".")) {
      tables += toml_table(name + "." + key, value);
    } else if (line.size() > kWidestLine && value.type == Value::Type::List) {
      text += key + " = [\n";
      for (const Value& item : value.items) {
        text += "  " + toml_value(item) + ",\n";
      }
      text += "]\n";
    } else {
      text += line;
    }
  }
  return text + (command.empty() ? "" : "command = " + toml_script(command) + "\n") + tables;
}

}  // namespace

std::string toml_target(const DraftTarget& target) {
  Entries entries;
  const auto add = [&](const char* key, const Value& value) {
    if (!value.text.empty() || !value.items.empty()) {
      entries.emplace_back(key, value);
    }
  };
  add("description", Value::of_string(std::string(trim(target.description))));
  add("rule", Value::of_string(target.rule));
  add("srcs", list_of_strings(target.srcs));
  add("may_read", list_of_strings(target.may_read));
  add("inputs", table_of(target.inputs.entries()));
  add("params_from", list_of_strings(target.params_from));
  add("params", table_of(target.params.entries()));
  add("outputs", table_of(target.outputs.entries()));
  add("env", table_of(target.env));
  entries.insert(entries.end(), target.settings.begin(), target.settings.end());
  if (target.manual) {
    add("manual", Value::of_boolean(true));
  }
  std::string command;
  for (const Note& blocker : target.blockers) {
    const std::string message =
        fmt::format("{}: {}. Once that is settled, delete this line from the command of {} in BUILD.toml",
                    printable(blocker.place()), printable(blocker.text), target.name);
    // The message may quote an expression, which must not become a placeholder.
    command += fmt::format("echo {} >&2; exit 1\n", shell_word(replace_all(message, "${{", "$ {{")));
  }
  return toml_table(target.name, table_of(entries), command + target.command);
}

Value list_of(std::vector<Value> items) {
  return {Value::Type::List, {}, std::move(items), {}};
}

Value list_of_strings(const Strings& texts) {
  return list_of(transformed(texts, Value::of_string));
}

Value table_of(const Entries& entries) {
  Value table{Value::Type::Table, {}, {}, {}};
  for (const auto& [key, value] : entries) {
    table.keys.push_back(key);
    table.items.push_back(value);
  }
  return table;
}

Value path_value(const std::string& path) {
  const bool misleads = path.starts_with('!') || path.starts_with('@') || contains(path, ":");
  return Value::of_string(path.empty() ? "." : misleads && !path.starts_with('/') ? "./" + path : path);
}

std::string Names::take(std::string_view wanted) {
  std::string stem;
  for (const char letter : wanted.substr(0, kLongestName)) {
    if (is_name({&letter, 1})) {
      stem += letter;
    } else if (!stem.empty() && !stem.ends_with('_')) {
      stem += '_';
    }
  }
  if (stem.ends_with('_') && !wanted.ends_with('_')) {
    stem.pop_back();
  }
  stem = stem.empty() ? "unnamed" : stem;
  std::string name = stem;
  for (int number = 2; !taken.insert(name).second; ++number) {
    name = fmt::format("{}_{}", stem, number);
  }
  return name;
}

std::string NamedValues::add(const std::string& wanted, const Value& value) {
  std::string& name = given_[{wanted, value.json()}];
  if (name.empty()) {
    name = names_.take(wanted);
    entries_.emplace_back(name, value);
  }
  return name;
}

void DraftTarget::add_source(const std::string& path) {
  const Value spelled = path_value(path);
  if (contains(path, "*")) {
    inputs.add(path, table_of({{"from", spelled}, {"at", spelled}}));
  } else if (!contains(srcs, spelled.text)) {
    srcs.push_back(spelled.text);
    if (path.empty()) {
      srcs.emplace_back("!BUILD.toml");
    }
  }
}

std::string Note::place() const {
  return location.file ? fmt::format("{}:{}:{}", *location.file, location.line, location.column) : "";
}

DraftTarget& Draft::add_target(std::string_view wanted_name) {
  targets.emplace_back().name = names_.take(wanted_name);
  return targets.back();
}

void Draft::note(const Location& location, const std::string& text) {
  const Note made{location, text};
  if (noted_.insert(made.place() + text).second) {
    notes.push_back(made);
  }
}

void Draft::block(DraftTarget& target, const Note& cause) {
  if (std::ranges::count(target.blockers, cause.text, &Note::text) == 0) {
    target.blockers.push_back(cause);
  }
  note(cause.location, cause.text + ". The target fails until you settle this");
}

void Draft::note_other_keys(const Yaml& map, const Strings& known) {
  for (const Yaml& entry : map.map()) {
    if (!contains(known, entry.key)) {
      const std::string hint = spelling_hint(entry.key, known);
      note(entry.location, quote(entry.key) + " is left out" + (hint.empty() ? "" : "; " + hint));
    }
  }
}

std::string Draft::toml(std::string_view source) const {
  std::string text = fmt::format("# Imported from {}, {}.\n", printable(source), format);
  if (!notes.empty()) {
    text += "#\n# Not carried over, or to check:\n";
  }
  for (const Note& entry : notes) {
    text += fmt::format("#   {}: {}\n", printable(entry.place()), printable(entry.text));
  }
  for (const DraftTarget& target : targets) {
    text += "\n" + toml_target(target);
  }
  return text;
}

}  // namespace mlbuild::import
