#include "workspace/declarations/override.h"

#include <fmt/format.h>

#include <cmath>

#include "base/path.h"
#include "base/units.h"
#include "graph/flags.h"
#include "os/fs/files.h"
#include "workspace/toml_file.h"
#include "workspace/workspace_reader.h"

namespace mlbuild {
namespace {

constexpr std::string_view kTypeHint =
    "an override keeps its param's type; for another, edit the declared value";

Error unknown(const Override& given, std::string_view what, const std::string& name, const Strings& known) {
  return given.error(fmt::format("{} has no {} {}", given.label.text(), what, quote(name)),
                     choice_hint(name, known));
}

/// The value where only text makes sense: without its quotes if it has them, else as typed.
std::string text_of(const std::string& typed) {
  return typed.starts_with('"') || typed.starts_with('\'') ? parse_value(typed).text : typed;
}

/// The type that all the values have, or "any".
std::string common_type(const std::vector<Value>& values) {
  const bool is_mixed = std::ranges::adjacent_find(values, std::not_equal_to(), &Value::type) != values.end();
  return values.empty() || is_mixed ? "any" : std::string(type_name(values[0].type));
}

/// Reads what was typed as a value of `type`. What cannot be one is read as TOML, or else as a string.
Value read_as(const std::string& typed, std::string_view type, std::string_view items = "any") {
  const std::string word = lowercase(typed);
  if (type == "string") {
    return Value::of_string(text_of(typed));
  }
  if (type == "bool" && contains(Strings{"true", "yes", "on", "1", "false", "no", "off", "0"}, word)) {
    return Value::of_boolean(contains(Strings{"true", "yes", "on", "1"}, word));
  }
  // TOML has no .5, and takes 1e5 for a float. Digits alone are left to it, as 007 is not 7 to every program.
  const std::optional<double> number =
      word.find_first_of(".e") != std::string::npos ? parse_number(word) : std::nullopt;
  if (number && (type == "int" || type == "float")) {
    const bool is_whole = contains(word, "e") && *number == std::floor(*number) && std::abs(*number) < 1e15;
    return type == "int" && is_whole ? Value::of_integer(std::llround(*number)) : Value::of_float(*number);
  }
  if (type == "list" && items != "any" && typed.starts_with('[') && typed.ends_with(']') &&
      typed.find_first_of("\"'[{", 1) == std::string::npos) {
    Value list{Value::Type::List, {}, {}, {}};
    for (const std::string_view item :
         split(trim(std::string_view(typed).substr(1, typed.size() - 2)), ',')) {
      list.items.push_back(read_as(std::string(trim(item)), items));
    }
    return list;
  }
  return parse_value(typed);
}

/// What an override of a param must be: what its rule says, or else of the type of its present value.
ParamSpec spec_of(const std::string& name, const Declaration& declaration, const Rule* rule) {
  const ParamSpec* declared = rule != nullptr ? find_named(rule->params, name) : nullptr;
  ParamSpec spec = declared != nullptr ? *declared : ParamSpec();
  const ParamsFile* file = file_of_param(declaration.target, name);
  if (spec.has_type) {
    return spec;
  }
  if (const Named<Value>* axis = find_named(declaration.matrix, name)) {
    spec.type = common_type(axis->value.items);
  } else if (const Named<Value>* param = find_named(declaration.target.params, name);
             param != nullptr && (file == nullptr || file->fixes_type_of(name))) {
    spec.type = type_name(param->value.type);
    spec.items = param->value.type == Value::Type::List ? common_type(param->value.items) : "any";
  }
  return spec;
}

/// Gives `value` the spec's type, or throws. Unless a rule declares it an int, an integer may become a float.
void conform(const Override& given, const std::string& name, ParamSpec spec, Value& value) {
  const auto is_float = [](const Value& part) { return part.type == Value::Type::Float; };
  if (!spec.has_type && spec.type == "int" && is_float(value)) {
    spec.type = "any";
  }
  if (!spec.has_type && spec.items == "int" && std::ranges::any_of(value.items, is_float)) {
    spec.items = "any";
  }
  if (!spec.has_type && (spec.type == "int" || spec.type == "float") && !value.is_number()) {
    throw given.error(fmt::format("param {} must be a number, not {}", name, value.json()),
                      contains(given.value, ",") && given.text.starts_with("--set")
                          ? "for several values, use --grid"
                          : std::string(kTypeHint));
  }
  if (const std::string problem = spec.conform(value); !problem.empty()) {
    throw given.error(fmt::format("param {} {}", name, problem), spec.has_type ? "" : std::string(kTypeHint));
  }
}

/// Gives the numbers in `value` the spelling that they were typed in. To a script, 0 is not 0.0, nor
/// 2024_01 the same as 202401.
void keep_typed_spelling(Value& value, std::string_view typed) {
  const std::string inside = replace_all(replace_all(typed, "[", ""), "]", "");
  const std::vector<std::string_view> words = split(inside, ',');
  const std::span<Value> parts = value.is_scalar() ? std::span(&value, 1) : std::span(value.items);
  for (size_t i = 0; parts.size() == words.size() && i < parts.size(); ++i) {
    if (parts[i].is_number()) {
      parts[i] = value_as_typed(std::string(trim(words[i])));
    }
  }
}

Strings params_of(const Declaration& declaration, const Rule* rule) {
  Strings known = settable_params(declaration.target, rule);
  std::ranges::copy(names_of(declaration.matrix), std::back_inserter(known));
  return known;
}

void set_param(const Override& given, const std::string& name, Declaration& declaration, const Rule* rule) {
  Target& target = declaration.target;
  if (const Strings known = params_of(declaration, rule); !contains(known, name)) {
    throw unknown(given, "param", name, known);
  }
  const ParamSpec spec = spec_of(name, declaration, rule);
  // What a rule declares a float is a quantity, so 0.10 is 0.1 there.
  const bool is_quantity = spec.has_type && (spec.type == "float" || spec.items == "float");
  const std::string spelling = is_quantity ? "" : given.value;
  const ParamsFile* file = file_of_param(target, name);
  const auto spelled = [&](Value value) {
    value = with_spelling(std::move(value), spelling);
    if (target.verbatim && file == nullptr && !spec.has_type) {
      keep_typed_spelling(value, given.value);
    }
    return value;
  };
  if (Named<Value>* axis = find_named(declaration.matrix, name)) {
    const Value list = read_as(given.value, "list", spec.type);
    const bool is_list = list.type == Value::Type::List && !list.items.empty();
    axis->value.items = is_list ? list.items : std::vector{read_as(given.value, spec.type)};
    for (Value& value : axis->value.items) {
      conform(given, name, spec, value);
    }
    axis->value = spelled(std::move(axis->value));
    return;
  }
  Value value = read_as(given.value, spec.type, spec.items);
  // In a file, any key can be null, or refer to another key.
  const bool is_null = value.text == "null" && file != nullptr && file->document.format != ParamsFormat::Toml;
  if (spec.has_type || !(is_null || (file != nullptr && value.text.starts_with("${")))) {
    conform(given, name, spec, value);
  }
  put_named(target.params, {name, spelled(std::move(value)), target.location});
}

void set_input(const Override& given, const std::string& name, Target& target, const Workspace& workspace) {
  Input* input = find_named(target.inputs, name);
  if (input == nullptr) {
    throw unknown(given, "input", name, names_of(target.inputs));
  }
  const std::string text = text_of(given.value);
  input->location = {};
  if (text.starts_with("run:")) {
    const std::string picked = input->label && !contains(text, "#") ? input->label->output : "";
    *input = {.name = name, .registered = picked.empty() ? text : text + "#" + picked, .at = input->at};
    return;
  }
  set_input_source(*input, text, target.label.package, target.label.text());

  // A path means what it would in the BUILD file. If nothing is there, it may be one that the shell
  // completed.
  const bool relative = !input->label && input->registered.empty() && !text.starts_with('/');
  WorkspaceReader reader(workspace, target.reads);
  if (relative && !reader.exists(workspace.on_disk(input->path)) &&
      reader.exists(join_path(current_folder(), text))) {
    const std::string path = absolute_path(text);
    input->path = is_within(path, workspace.root) ? std::string(path_below(path, workspace.root)) : path;
  }
}

/// Sets a param to what a flag gives. Its text has no quotes of TOML's.
void set_param_from_flag(Override given, const std::string& name, const Flag& flag, Declaration& declaration,
                         const Rule* rule) {
  const std::string type = spec_of(name, declaration, rule).type;
  if (flag.values.empty() && type != "bool") {
    throw given.error(flag.lead + " needs a value");
  }
  const Value value = value_of(flag);
  const bool is_list = type == "list" && value.is_scalar() && !value.text.starts_with('[');
  given.value = is_list            ? "[" + value.json() + "]"
                : type == "string" ? quote(join(flag.values, " "))
                                   : value.word();
  set_param(given, name, declaration, rule);
  // A script that compares with "False" must not get "false".
  Target& target = declaration.target;
  if (type == "bool" && value.is_scalar() && target.verbatim && rule == nullptr &&
      file_of_param(target, name) == nullptr && find_named(declaration.matrix, name) == nullptr &&
      contains(join(target.command.words, " "), "${{params." + name + "}}")) {
    find_named(target.params, name)->value = value;
  }
  declaration.set_by_flags.push_back(name);
}

/// Gives a flag's value to the param or input that the command has for it, or else to a new param.
void set_flag(const Override& given, const Flag& flag, Declaration& declaration, const Rule* rule,
              const Workspace& workspace) {
  Target& target = declaration.target;
  std::vector<Flag> present = rule == nullptr ? flags_in(target.command) : std::vector<Flag>();
  std::erase_if(present, [&](const Flag& other) { return other.lead.empty() || other.name != flag.name; });
  const std::string placeholder = present.empty() ? "" : present.back().placeholder();
  const std::string subject = placeholder.substr(placeholder.find('.') + 1);
  const Strings known = params_of(declaration, rule);
  if (placeholder.starts_with("inputs.") && flag.values.size() == 1) {
    set_input({.text = given.text, .label = given.label, .value = quote(flag.values[0])}, subject, target,
              workspace);
    return;
  }
  if (placeholder.starts_with("params.") || contains(known, flag.name) ||
      (rule != nullptr && !flag.lead.empty())) {
    const std::string dashless = replace_all(flag.name, "-", "_");
    const std::string name = placeholder.starts_with("params.")                         ? subject
                             : contains(known, dashless) && !contains(known, flag.name) ? dashless
                                                                                        : flag.name;
    if (!contains(known, name)) {
      throw unknown(given, "param", name, known);
    }
    set_param_from_flag(given, name, flag, declaration, rule);
    return;
  }
  const auto twin = std::ranges::find(known, replace_all(flag.name, "-", "_"),
                                      [](const std::string& name) { return replace_all(name, "-", "_"); });
  if (twin != known.end()) {
    throw unknown(given, "param", flag.name, {*twin});
  }
  if (present.size() == 1 && flag.values.empty() == present[0].values.empty()) {
    if (flag.values == present[0].values && present[0].is_literal) {
      return;
    }
    replace_flag(target.command, present[0], words_with_param(flag));
  } else if (const std::optional<size_t> place =
                 rule == nullptr ? place_for_arguments(target.command) : std::nullopt) {
    insert_argument(target.command, *place, flag);
  } else if (rule != nullptr) {
    throw given.error(given.label.text() + " has a rule, and takes only that rule's params");
  } else {
    throw given.error(fmt::format("the command of {} starts several programs, and this could go to any",
                                  given.label.text()),
                      "write \"$@\" in the command where further arguments belong");
  }
  if (!flag.lead.empty()) {
    put_named(target.params, {flag.name, value_of(flag), target.location});
    declaration.added_by_flags.push_back(flag.name);
  }
}

void set_flags(const Override& given, Declaration& declaration, const Rule* rule,
               const Workspace& workspace) {
  if (std::ranges::any_of(given.flags, [](const std::string& word) { return contains(word, "${{"); })) {
    throw given.error("`${{` would be taken for a placeholder");
  }
  std::vector<Flag> flags = flags_among(given.flags);
  const Strings known = params_of(declaration, rule);
  for (auto flag = flags.begin(); flag != flags.end(); ++flag) {
    if (!flag->lead.empty() && std::ranges::count(flags, flag->name, &Flag::name) > 1) {
      if (contains(known, flag->name)) {
        throw given.error(flag->lead + " is given twice");
      }
      // A script may collect a repeated flag, and no one param could stand for that.
      Strings words(given.flags.begin() + static_cast<ptrdiff_t>(flag->start),
                    given.flags.begin() + static_cast<ptrdiff_t>(flag->end));
      set_flag(given, {.values = std::move(words)}, declaration, rule, workspace);
      continue;
    }
    // The items of a list need not be numbers.
    Flag whole = *flag;
    while (!whole.lead.empty() && spec_of(whole.name, declaration, rule).type == "list" &&
           flag + 1 != flags.end() && flag[1].lead.empty()) {
      whole.values.push_back((++flag)->values.at(0));
    }
    set_flag(given, whole, declaration, rule, workspace);
  }
}

}  // namespace

Override Override::parse(const std::string& option, const std::string& text, const Workspace& workspace) {
  const size_t equals = text.find('=');
  const std::string left = text.substr(0, equals);
  const size_t dot = contains(left, ":") ? left.find('.', left.find(':')) : std::string::npos;
  const std::optional<OutputLabel> label =
      mlbuild::parse_label(left.substr(0, dot), workspace.current_package());
  const bool is_labelled =
      dot != std::string::npos && label && label->output.empty() && label->label.member().empty();
  if (equals == std::string::npos || left.empty() || (contains(left, ":") && !is_labelled)) {
    const bool is_grid = option == "--grid";
    throw usage_error(fmt::format("{} {} is not of the form [LABEL.]KEY={}", option, printable(text),
                                  is_grid ? "A,B" : "VALUE"),
                      fmt::format("for example: {0} lr=0.05{1}, or {0} //models:train.lr=0.05{1}", option,
                                  is_grid ? ",0.1" : ""));
  }
  return {option + " " + text, is_labelled ? label->label : Label(), left.substr(dot + 1),
          text.substr(equals + 1)};
}

Error Override::error(std::string_view problem, std::string hint) const {
  return usage_error(fmt::format("{}: {}", printable(text), problem), std::move(hint));
}

void Override::apply(Declaration& declaration, const Rule* rule, const Workspace& workspace) const {
  if (!flags.empty()) {
    set_flags(*this, declaration, rule, workspace);
    return;
  }
  Target& target = declaration.target;
  const size_t dot = key.find('.');
  const std::string group = dot == std::string::npos ? "params" : key.substr(0, dot);
  const std::string name = key.substr(dot + 1);
  const Strings groups{"params", "inputs", "env", "resources"};
  if (const std::string& param = key.starts_with("params.") ? name : key;
      contains(declaration.set_by_flags, param) ||
      (contains(declaration.added_by_flags, param) && !text.starts_with("--grid"))) {
    throw error("a flag after `--` sets that too");
  }
  if (find_named(target.params, key) != nullptr ||
      (!target.params_files.empty() && !contains(groups, group))) {
    set_param(*this, key, declaration, rule);
  } else if (group == "params") {
    set_param(*this, name, declaration, rule);
  } else if (target.kind == Target::Kind::Sweep) {
    throw error("a sweep has only params", "set that on the target that it varies");
  } else if (group == "inputs") {
    set_input(*this, name, target, workspace);
  } else if (group == "env") {
    check_variable_name(name, {}, label.text());
    put_named(target.env, {name, text_of(value), {}});
  } else if (group != "resources") {
    throw unknown(*this, "settable group", group, groups);
  } else if (!contains(resource_names(), name)) {
    throw unknown(*this, "resource", name, resource_names());
  } else if (const std::string problem = set_resource(target.resources, name, parse_value(value));
             !problem.empty()) {
    throw error(name + " " + problem);
  }
}

std::string lost_spelling(const Value& value, const Named<Value>* param) {
  if (value.type != Value::Type::Float || param == nullptr || param->value.type != Value::Type::String ||
      !parse_number(param->value.text)) {
    return {};
  }
  return fmt::format("has the number {} in place of the string {}; put its values in quotes", value.text,
                     param->value.json());
}

}  // namespace mlbuild
