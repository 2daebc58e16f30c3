#include "workspace/override.h"

#include <fmt/format.h>

#include "base/path.h"
#include "os/files.h"
#include "workspace/toml_file.h"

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
std::string text_of(const Override& given) {
  const Value parsed = parse_value(given.value);
  return parsed.type == Value::Type::String ? parsed.text : given.value;
}

void set_param(const Override& given, const std::string& name, Declaration& declaration, const Rule* rule) {
  Target& target = declaration.target;
  Strings known = settable_params(target, rule);
  for (const Named<Value>& axis : declaration.matrix) {
    known.push_back(axis.name);
  }
  if (!contains(known, name)) {
    throw unknown(given, "param", name, known);
  }
  Value value = parse_value(given.value);
  if (Named<Value>* axis = find_named(declaration.matrix, name)) {
    const bool is_list = value.type == Value::Type::List && !value.items.empty();
    axis->value.items = is_list ? value.items : std::vector{value};
    return;
  }
  if (const ParamSpec* spec = rule != nullptr ? find_named(rule->params, name) : nullptr) {
    if (spec->type == "string") {
      value = Value::of_string(text_of(given));
    }
    if (const std::string problem = spec->conform(value); !problem.empty()) {
      throw refusal(given, fmt::format("param {} {}", name, problem));
    }
  }
  put_named(target.params, {name, std::move(value), target.location});
}

void set_input(const Override& given, const std::string& name, Target& target, const Workspace& workspace) {
  Input* input = find_named(target.inputs, name);
  if (input == nullptr) {
    throw unknown(given, "input", name, names_of(target.inputs));
  }
  const std::string text = text_of(given);
  input->location = {};
  set_input_source(*input, text, target.label.package, target.label.text());

  // A path means what it would in the BUILD file. If nothing is there, it may be one that the shell
  // completed.
  const bool relative = !input->label && input->registered.empty() && !text.starts_with('/');
  const auto exists = [&](const std::string& path) {
    const bool answer = status_of(path).exists();
    target.premises.push_back({Premise::Kind::Exists, path, yes_if(answer)});
    return answer;
  };
  if (relative && !exists(workspace.on_disk(input->path)) && exists(join_path(current_folder(), text))) {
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
    put_named(target.env, {name, text_of(*this), {}});
  } else if (group != "resources") {
    throw unknown(*this, "settable group", group, groups);
  } else if (!contains(resource_names(), name)) {
    throw unknown(*this, "resource", name, resource_names());
  } else if (const std::string problem = set_resource(target.resources, name, parse_value(value));
             !problem.empty()) {
    throw refusal(*this, name + " " + problem);
  }
}

}  // namespace mlbuild
