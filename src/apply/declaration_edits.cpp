#include "apply/declaration_edits.h"

#include <fmt/format.h>

#include "action/credentials.h"
#include "apply/config_editor.h"
#include "base/encoding.h"

namespace mlbuild::apply {
namespace {

Yaml toml_node(const Value& value) {
  Yaml node{.kind = Yaml::Kind::Map};
  set_param_value(node, value, ParamsFormat::Toml);
  return node;
}

Value list_of(const Strings& words) {
  return {Value::Type::List, {}, transformed(words, Value::of_string), {}};
}

/// A table of two strings, or the one alone where the other is empty. The keys are in order.
Value pair_or_word(const Strings& keys, const std::string& extra, const std::string& word) {
  return extra.empty()
             ? Value::of_string(word)
             : Value{Value::Type::Table, {}, {Value::of_string(extra), Value::of_string(word)}, keys};
}

Masker masker_for(const Workspace& workspace) {
  return Masker(credential_variables(workspace.variables.all()));
}

std::string declared_path(const std::string& path, const Target& target) {
  const std::string relative = path.starts_with('/') ? path : relative_path(path, target.package());
  return relative.empty() ? "." : relative;
}

bool has_own_spelling(const Value& value) {
  return value.type == Value::Type::Float ? value.text != float_text(value.number())
                                          : std::ranges::any_of(value.items, has_own_spelling);
}

/// Collects the edits to one target's table.
class TableEdits {
 public:
  TableEdits(const Target& target, const Yaml& table, const Workspace& workspace)
      : target_(target), table_(table), workspace_(workspace) {}

  /// Either value may be missing. `noun` is what people call it.
  void compare(const Strings& keys, const std::string& noun, std::optional<Value> now,
               const std::optional<Value>& then) {
    const bool is_same = now && then && now->json() == then->json();
    now = now ? std::optional(masker_for(workspace_).value(keys.back(), *now)) : now;
    const auto text_of = [](const std::optional<Value>& value) { return value ? value->json() : "(none)"; };
    if (is_same || text_of(now) == text_of(then)) {
      return;
    }
    add(keys, then);
    edits.back().text =
        fmt::format("{} {}: {} -> {}", target_.label.declared_name(), noun, text_of(now), text_of(then));
    edits.back().is_masked = holds_mask(text_of(then));
  }

  void add(const Strings& keys, const std::optional<Value>& value) {
    Strings whole{std::string(target_.label.declared_name())};
    whole.insert(whole.end(), keys.begin(), keys.end());
    edits.push_back({whole, value ? std::optional(toml_node(*value)) : std::nullopt});
  }

  /// Compares two lists of named things, by the values that `now_of` and `then_of` give.
  template <class Now, class Then>
  void compare_all(const std::string& key, const std::string& noun, const Strings& now, const Strings& then,
                   const Now& now_of, const Then& then_of) {
    Strings names = now;
    names.insert(names.end(), then.begin(), then.end());
    sort_unique(names);
    for (const std::string& name : names) {
      compare({key, name}, noun + " " + name, contains(now, name) ? now_of(name) : std::optional<Value>(),
              contains(then, name) ? then_of(name) : std::optional<Value>());
    }
  }

  /// A dotted name may be written with or without quotes there.
  Strings axis_keys(const std::string& axis) const {
    Strings keys{"matrix"};
    for (const std::string_view part :
         table_["matrix"].find(axis) != nullptr ? std::vector<std::string_view>{axis} : split(axis, '.')) {
      keys.emplace_back(part);
    }
    return keys;
  }

  std::vector<ConfigEdit> edits;

 private:
  const Target& target_;
  const Yaml& table_;
  const Workspace& workspace_;
};

/// The values that these have for a param, each once and in order.
template <class List, class Params>
Value values_of(const std::string& name, const List& owners, const Params& params_of) {
  Value list{Value::Type::List};
  Strings seen;
  for (const auto& owner : owners) {
    const Named<Value>* param = find_named(params_of(owner), name);
    if (param != nullptr && !contains(seen, param->value.json())) {
      seen.push_back(param->value.json());
      list.items.push_back(param->value);
    }
  }
  return list;
}

/// The matrix stays as it is if it has the runs among its members. Gives the values that it then has.
Value match_axis(const TargetToMatch& match, const std::string& axis, TableEdits& edits) {
  Value now = values_of(axis, match.members,
                        [](const DeclaredTarget& member) -> auto& { return member.target.params; });
  Value then = values_of(axis, match.runs, [](const Action& run) -> auto& { return run.params; });
  const Strings declared = transformed(now.items, &Value::json);
  const bool has_all =
      std::ranges::all_of(then.items, [&](const Value& value) { return contains(declared, value.json()); });
  if (has_all && !then.items.empty() && (!match.is_read_whole || then.items.size() == now.items.size())) {
    return now;
  }
  std::ranges::stable_sort(then.items, {}, [](const Value& value) { return natural_order(value.json()); });
  edits.compare(edits.axis_keys(axis), "matrix " + axis, now,
                then.items.empty() ? std::nullopt : std::optional(then));
  return then;
}

/// What an input names, without the member and output that a label picks.
std::string declared_source(const Input& input) {
  return input.label
             ? Label{input.label->label.package, std::string(input.label->label.declared_name())}.text()
             : input.path;
}

void match_input(const Target& target, const Action& run, const ActionInput& then, TableEdits& edits) {
  const Input* now = find_named(target.inputs, then.name);
  const auto part = std::ranges::find_if(
      run.files, [&](const UsedInput& file) { return !file.is_source() && file.input_name() == then.name; });
  // The lock file and the registry say what the other kinds stand for.
  if (part == run.files.end() || part->is_from_hub() || part->is_from_bucket() ||
      part->origin.starts_with("registry:")) {
    return;
  }
  const bool is_made = !part->producer.empty();
  const std::string source =
      is_made ? part->origin.substr(0, part->origin.find_first_of("[#")) : part->origin;
  if (now != nullptr && !now->absent && declared_source(*now) == source &&
      (now->at == then.at || target.each)) {
    return;
  }
  const auto written = [&](const std::string& at, const std::string& from) {
    return pair_or_word({"at", "from"}, at.empty() || is_in_home(at) ? at : declared_path(at, target), from);
  };
  const bool had_one = now != nullptr && !now->absent;
  const std::string before = !had_one         ? ""
                             : now->is_path() ? declared_path(now->path, target)
                                              : declared_source(*now);
  const std::string after = !is_made                  ? declared_path(source, target)
                            : part->name == then.name ? part->origin
                                                      : source;
  edits.compare({"inputs", then.name}, "input " + then.name,
                had_one ? std::optional(written(now->at, before)) : std::nullopt, written(then.at, after));
}

void match_outputs(const Target& target, const Action& run, TableEdits& edits) {
  const auto value_in = [](const std::vector<Output>& outputs) {
    return [&outputs](const std::string& name) {
      const Output& output = *find_named(outputs, name);
      return pair_or_word({"from", "path"}, output.from,
                          output.path + (output.shape == Output::Shape::Folder ? "/" : ""));
    };
  };
  edits.compare_all("outputs", "output", names_of(target.outputs), names_of(run.outputs),
                    value_in(target.outputs), value_in(run.outputs));
}

void match_resources(const Resources& now, const Action& run, TableEdits& edits) {
  const auto count = [](int number) {
    return number == Resources::kAutoCpus ? Value::of_string("auto") : Value::of_integer(number);
  };
  // A record has the count that "all" or an optional GPU came to.
  if (now.cpus != Resources::kAllCpus) {
    edits.compare({"resources", "cpus"}, "cpus", count(now.cpus), count(run.cpus));
  }
  if (now.gpus != Resources::kGpuIfAny) {
    edits.compare({"resources", "gpus"}, "gpus", count(now.gpus), count(run.gpus));
  }
  edits.compare({"resources", "nodes"}, "nodes", count(now.nodes), count(run.nodes));
}

Value command_value(const Command& command) {
  return command.is_script ? Value::of_string(command.words.at(0)) : list_of(command.words);
}

/// Calls `visit` for each param of a group, with its keys and the key before it.
void visit_keys(const Yaml& group, const Strings& above,
                const std::function<void(const Strings&, const Yaml&, const std::string&)>& visit) {
  std::string previous;
  for (const Yaml& item : group.items) {
    if (item.is_map() && !item.items.empty()) {
      visit_keys(item, with_key(above, item.key), visit);
    } else {
      visit(with_key(above, item.key), item, previous);
    }
    previous = item.key;
  }
}

}  // namespace

Strings TargetToMatch::axes() const {
  return transformed(split(target().label.member(), ','), [](std::string_view setting) {
    return std::string(setting.substr(0, setting.find('=')));
  });
}

std::vector<ConfigEdit> param_edits(const TargetToMatch& match, const Yaml& table,
                                    const Workspace& workspace) {
  const Target& target = match.target();
  const Action& run = match.runs[0];
  const Strings axes = match.axes();
  const auto own_names = [&](const std::vector<Named<Value>>& params) {
    Strings names = names_of(params);
    std::erase_if(names, [&](const std::string& name) {
      return contains(axes, name) || file_of_param(target, name) != nullptr ||
             (target.kind == Target::Kind::Fetch && name == "urls");
    });
    return names;
  };
  Strings wanted = own_names(run.params);
  // A file that has lost a key since gets it back.
  std::erase_if(wanted, [&](const std::string& name) {
    const Named<std::string>* file = find_named(run.param_files, name);
    return file != nullptr && std::ranges::count(target.params_files, file->value, &ParamsFile::path) > 0;
  });
  const auto value_in = [](const std::vector<Named<Value>>& params) {
    return [&params](const std::string& name) { return find_named(params, name)->value; };
  };
  TableEdits edits(target, table, workspace);
  edits.compare_all("params", "param", own_names(target.params), wanted, value_in(target.params),
                    value_in(run.params));
  const std::vector<Value> axis_values =
      transformed(axes, [&](const std::string& axis) { return match_axis(match, axis, edits); });

  const std::vector<Value> values = transformed(wanted, value_in(run.params));
  if (std::ranges::none_of(values, has_own_spelling) && std::ranges::none_of(axis_values, has_own_spelling)) {
    return edits.edits;
  }
  // With `verbatim`, the spelling of every float in the table counts.
  edits.add({"verbatim"}, Value::of_boolean(true));
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (table["params"].find(wanted[i]) != nullptr && !holds_mask(values[i].json())) {
      edits.add({"params", wanted[i]}, values[i]);
    }
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!axis_values[i].items.empty() && !holds_mask(axis_values[i].json())) {
      edits.add(edits.axis_keys(axes[i]), axis_values[i]);
    }
  }
  return edits.edits;
}

std::vector<ConfigEdit> step_edits(const Target& target, const Action& run, const Yaml& table,
                                   const Workspace& workspace) {
  TableEdits edits(target, table, workspace);
  if (target.rule.empty()) {
    const Command now{masker_for(workspace).words(target.command.words), target.command.is_script, {}};
    edits.compare({"command"}, "command", command_value(now), command_value(run.command));
  }
  // Flags that were given after `--` only lengthen it.
  const size_t harmless =
      join(run.command.words, " ").starts_with(join(target.command.words, " ")) ? edits.edits.size() : 0;
  if (target.rule.empty()) {
    match_outputs(target, run, edits);
    edits.compare({"tools"}, "tools", list_of(target.tools), list_of(run.tools));
    edits.compare({"secrets"}, "secrets", list_of(target.secrets), list_of(run.secrets));
  }
  for (const ActionInput& input : run.inputs) {
    match_input(target, run, input, edits);
  }
  for (const Input& input : target.inputs) {
    const ActionInput* then = find_named(run.inputs, input.name);
    if (!input.absent && (then == nullptr || then->file_name.empty())) {
      edits.compare({"inputs", input.name}, "input " + input.name, Value::of_string(declared_source(input)),
                    {});
    }
  }
  const auto value_in = [](const std::vector<Named<std::string>>& env) {
    return [&env](const std::string& name) { return Value::of_string(find_named(env, name)->value); };
  };
  edits.compare_all("env", "env", names_of(target.env), names_of(run.env), value_in(target.env),
                    value_in(run.env));
  match_resources(target.resources, run, edits);
  if (!run.readable && table.find("may_read") != nullptr) {
    edits.compare({"may_read"}, "may_read", param_value(table["may_read"], ParamsFormat::Toml), {});
  }
  for (size_t i = harmless; i < edits.edits.size(); ++i) {
    edits.edits[i].loses_nothing = false;
  }
  return edits.edits;
}

ConfigEdit sources_edit(const Target& target, const Action& run) {
  Strings paths;
  for (const UsedInput& file : run.files) {
    if (file.is_source() && !file.is_excerpt) {
      paths.push_back(declared_path(file.name, target));
    }
  }
  const std::string name(target.label.declared_name());
  return {{name, "srcs"},
          toml_node(list_of(paths)),
          fmt::format("{} srcs: now {}", name, list_of(paths).json()),
          false};
}

std::vector<ConfigEdit> params_file_edits(const TargetToMatch& match, const ParamsFile& file,
                                          const Yaml& wanted) {
  const Strings axes = match.axes();
  std::map<Strings, const Yaml*> present;
  visit_keys(
      file.document.root, {},
      [&](const Strings& keys, const Yaml& node, const std::string& /*previous*/) { present[keys] = &node; });
  const auto text_of = [&](const Strings& keys, const Yaml* node) {
    return node == nullptr ? "(none)"
                           : Masker().value(keys.back(), param_value(*node, file.document.format)).json();
  };
  std::vector<ConfigEdit> edits;
  visit_keys(wanted, {}, [&](const Strings& keys, const Yaml& node, const std::string& previous) {
    const std::string name = join(keys, ".");
    const auto entry = present.extract(keys);
    const Yaml* now = entry ? entry.mapped() : nullptr;
    const Named<Value>* param = find_named(match.runs[0].params, name);
    if (!contains(axes, name)) {
      const bool is_same = now != nullptr && is_spelled_alike(*now, node);
      edits.push_back(
          {.keys = keys,
           .value = node,
           .text = is_same ? "" : fmt::format("{}: {} -> {}", name, text_of(keys, now), text_of(keys, &node)),
           .is_masked = param != nullptr && holds_mask(param->value.json()),
           .after = previous});
    }
  });
  // The others are there only because today's code may look for them.
  for (const auto& [keys, node] : present) {
    if (const std::string name = join(keys, "."); find_named(file.params, name) != nullptr) {
      edits.push_back({keys, std::nullopt, fmt::format("{}: {} -> (none)", name, text_of(keys, node))});
    }
  }
  return edits;
}

}  // namespace mlbuild::apply
