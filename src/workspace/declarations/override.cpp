#include "workspace/declarations/override.h"

#include <fmt/format.h>

#include <cmath>

#include "base/path.h"
#include "base/units.h"
#include "os/fs/files.h"
#include "workspace/toml_file.h"
#include "workspace/workspace_reader.h"

namespace mlbuild {
namespace {

Error refusal(const Override& given, std::string_view problem, std::string hint = {}) {
  return usage_error(fmt::format("--set {}: {}", printable(given.text), problem), std::move(hint));
}

Error unknown(const Override& given, std::string_view what, const std::string& name, const Strings& known) {
  return refusal(given, fmt::format("{} has no {} {}", given.label.text(), what, quote(name)),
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
  if (const std::string problem = spec.conform(value); !problem.empty()) {
    throw refusal(
        given, fmt::format("param {} {}", name, problem),
        spec.has_type ? "" : "an override keeps its param's type; for another, edit the declared value");
  }
}

void set_param(const Override& given, const std::string& name, Declaration& declaration, const Rule* rule) {
  Target& target = declaration.target;
  Strings known = settable_params(target, rule);
  std::ranges::copy(names_of(declaration.matrix), std::back_inserter(known));
  if (!contains(known, name)) {
    throw unknown(given, "param", name, known);
  }
  const ParamSpec spec = spec_of(name, declaration, rule);
  // What a rule declares a float is a quantity, so 0.10 is 0.1 there.
  const bool is_quantity = spec.has_type && (spec.type == "float" || spec.items == "float");
  const std::string spelling = is_quantity ? "" : given.value;
  if (Named<Value>* axis = find_named(declaration.matrix, name)) {
    const Value list = read_as(given.value, "list", spec.type);
    const bool is_list = list.type == Value::Type::List && !list.items.empty();
    axis->value.items = is_list ? list.items : std::vector{read_as(given.value, spec.type)};
    for (Value& value : axis->value.items) {
      conform(given, name, spec, value);
    }
    axis->value = with_spelling(std::move(axis->value), spelling);
    return;
  }
  Value value = read_as(given.value, spec.type, spec.items);
  // In a file, any key can be null, or refer to another key.
  const ParamsFile* file = file_of_param(target, name);
  const bool is_null = value.text == "null" && file != nullptr && file->document.format != ParamsFormat::Toml;
  if (spec.has_type || !(is_null || (file != nullptr && value.text.starts_with("${")))) {
    conform(given, name, spec, value);
  }
  put_named(target.params, {name, with_spelling(std::move(value), spelling), target.location});
}

void set_input(const Override& given, const std::string& name, Target& target, const Workspace& workspace) {
  Input* input = find_named(target.inputs, name);
  if (input == nullptr) {
    throw unknown(given, "input", name, names_of(target.inputs));
  }
  const std::string text = text_of(given.value);
  input->location = {};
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

}  // namespace

Override Override::parse(const std::string& text, const Workspace& workspace) {
  const size_t dot = text.find('.', text.find(':'));
  const size_t equals = text.find('=', dot);
  const std::optional<OutputLabel> label =
      mlbuild::parse_label(text.substr(0, dot), workspace.current_package());
  if (equals == std::string::npos || !label || !label->output.empty() || !label->label.member().empty()) {
    throw usage_error(fmt::format("--set {} is not of the form LABEL.KEY=VALUE", printable(text)),
                      "for example: --set //models:train.lr=0.05");
  }
  return {text, label->label, text.substr(dot + 1, equals - dot - 1), text.substr(equals + 1)};
}

void Override::apply(Declaration& declaration, const Rule* rule, const Workspace& workspace) const {
  Target& target = declaration.target;
  const size_t dot = key.find('.');
  const std::string group = dot == std::string::npos ? "params" : key.substr(0, dot);
  const std::string name = key.substr(dot + 1);
  const Strings groups{"params", "inputs", "env", "resources"};
  if (file_of_param(target, key) != nullptr || (!target.params_files.empty() && !contains(groups, group))) {
    set_param(*this, key, declaration, rule);
  } else if (group == "params") {
    set_param(*this, name, declaration, rule);
  } else if (target.kind == Target::Kind::Sweep) {
    throw refusal(*this, "a sweep has only params", "set that on the target that it varies");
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
    throw refusal(*this, name + " " + problem);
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
