#include "workspace/declarations/rule.h"

#include <fmt/format.h>

#include "base/embedded_file.h"
#include "base/path.h"
#include "os/fs/files.h"
#include "workspace/toml_file.h"
#include "workspace/workspace_reader.h"

namespace mlbuild {

extern const EmbeddedFiles builtin_rule_files;
extern const EmbeddedFiles builtin_rule_scripts;

namespace {

bool conform_type(Value& value, std::string_view type) {
  if (type == "float" && value.type == Value::Type::Integer) {
    value = Value::of_float(value.number());
  }
  return type == "any" || type == type_name(value.type);
}

std::string read_type(const Setting& setting) {
  const Strings types{"int", "float", "string", "bool", "list", "table", "any"};
  std::string type = setting.string();
  if (type == "array" || type == "integer" || type == "boolean" || type == "str") {
    return type == "array" ? "list" : type == "integer" ? "int" : type == "str" ? "string" : "bool";
  }
  if (!contains(types, type)) {
    throw setting.error("has the unknown type " + quote(type), choice_hint(type, types));
  }
  return type;
}

ParamSpec read_param_spec(std::string_view name, const Setting& setting) {
  ParamSpec spec{.name = std::string(name)};
  for (const auto& [key, node] :
       setting.table_of({"type", "items", "default", "optional", "min", "max", "choices", "doc"})) {
    const Setting entry = setting.part(node);
    if (key == "type" || key == "items") {
      (key == "type" ? spec.type : spec.items) = read_type(entry);
      spec.has_type = spec.has_type || key == "type";
    } else if (key == "min" || key == "max") {
      (key == "min" ? spec.min : spec.max) = entry.number();
    } else if (key == "default") {
      spec.default_value = entry.value();
    } else if (key == "optional") {
      spec.optional = entry.boolean();
    } else if (key == "choices") {
      spec.choices = entry.part(entry.array()).value().items;
    } else {
      spec.doc = entry.string();
    }
  }
  for (Value& choice : spec.choices) {
    conform_type(choice, spec.type);
  }
  if (const std::string problem = spec.default_value ? spec.conform(*spec.default_value) : "";
      !problem.empty()) {
    throw setting.error("has a default that " + problem);
  }
  return spec;
}

void read_input_specs(const Setting& setting, std::string_view package, Rule& rule) {
  for (const auto& [key, entry] : setting.entries()) {
    check_name(key.str(), location_of(key), "an input");
    const toml::table& table = entry.table_of({"doc", "optional", "default"});
    InputSpec spec{std::string(key.str()), {}, false};
    Input input{.name = spec.name, .absent = true, .location = entry.location()};
    if (const toml::node* doc = table.get("doc")) {
      spec.doc = entry.part(*doc).string();
    }
    if (const toml::node* optional = table.get("optional")) {
      spec.optional = entry.part(*optional).boolean();
    }
    if (const toml::node* fallback = table.get("default")) {
      spec.optional = true;
      set_input_source(input, entry.part(*fallback).string(), package, rule.name);
    }
    rule.inputs.push_back(std::move(spec));
    put_named(rule.prototype.target.inputs, std::move(input));
  }
}

Rule read_rule(std::string_view name, const toml::node& node, const std::optional<std::string>& package) {
  Rule rule;
  Target& target = rule.prototype.target;
  target.label = {package.value_or(""), std::string(name)};
  rule.name = package ? target.label.text() : std::string(name);
  target.rule = rule.name;
  target.rule_package = package;
  if (!package && (name == "fetch" || name == "sweep" || name == "environment")) {
    target.kind = name == "fetch"   ? Target::Kind::Fetch
                  : name == "sweep" ? Target::Kind::Sweep
                                    : Target::Kind::Environment;
  }

  const Setting whole(node, rule.name, "the rule");
  for (const auto& [key, value] : whole.table_of(declaration_keys())) {
    const Setting setting(value, rule.name, key.str());
    if (key == "inputs") {
      read_input_specs(setting, target.label.package, rule);
    } else if (key != "params") {
      apply_key(key.str(), setting, target.label.package, rule.prototype);
    }
  }
  if (const toml::node* params = whole.table().get("params")) {
    for (const auto& [key, entry] : Setting(*params, rule.name, "params").entries()) {
      check_name(key.str(), location_of(key), "a param");
      const ParamSpec& spec = rule.params.emplace_back(read_param_spec(key.str(), entry));
      if (spec.default_value) {
        put_named(target.params, {spec.name, *spec.default_value, location_of(key)});
      }
    }
  }
  if (target.kind == Target::Kind::Command && target.command.words.empty()) {
    throw whole.error("has no command");
  }
  return rule;
}

/// Reads the value of a file's `rules` key. Without a package, they are built-in rules.
Rules read_rules(const Setting& setting, const std::optional<std::string>& package) {
  Rules rules;
  for (const auto& [key, node] : setting.table()) {
    if (!node.is_table()) {
      throw setting.error("is not a target's name", "it holds rules, each a [rules.NAME] table");
    }
    check_name(key.str(), location_of(key), "a rule");
    rules.emplace(key.str(), read_rule(key.str(), node, package));
  }
  return rules;
}

}  // namespace

std::string ParamSpec::conform(Value& value) const {
  if (!conform_type(value, type)) {
    return fmt::format("must be of type {}, not the {} {}", type, type_name(value.type), value.json());
  }
  const bool is_list = value.type == Value::Type::List;
  for (Value& item : is_list ? std::span(value.items) : std::span(&value, 1)) {
    if (is_list && !conform_type(item, items)) {
      return fmt::format("must have items of type {}, not the {} {}", items, type_name(item.type),
                         item.json());
    }
    if (item.is_number() && min && !(item.number() >= *min)) {
      return fmt::format("must be at least {}, not {}", *min, item.text);
    }
    if (item.is_number() && max && !(item.number() <= *max)) {
      return fmt::format("must be at most {}, not {}", *max, item.text);
    }
    const Strings allowed = transformed(choices, &Value::json);
    if (!allowed.empty() && !contains(allowed, item.json())) {
      return fmt::format("must be one of {}, not {}", join(allowed, ", "), item.json());
    }
  }
  return {};
}

void Rule::conform(Target& target) const {
  const std::string label = target.label.text();
  for (const Input& input : target.inputs) {
    if (find_named(inputs, input.name) == nullptr && !is_notebook()) {
      throw declaration_error(input.location, fmt::format("{} has no input {}", label, quote(input.name)),
                              choice_hint(input.name, names_of(inputs)));
    }
  }
  for (Named<Value>& param : target.params) {
    const ParamSpec* spec = find_named(params, param.name);
    // A built-in rule's program reads no such file, so there an unknown key is a slip.
    if (spec == nullptr &&
        (takes_any_param() || (target.rule_package && file_of_param(target, param.name) != nullptr))) {
      continue;
    }
    if (spec == nullptr) {
      throw declaration_error(param.location, fmt::format("{} has no param {}", label, quote(param.name)),
                              choice_hint(param.name, names_of(params)));
    }
    if (const std::string problem = spec->conform(param.value); !problem.empty()) {
      throw target.error(param.location, fmt::format("param {} {}", param.name, problem));
    }
  }
  for (const ParamSpec& spec : params) {
    if (find_named(target.params, spec.name) == nullptr) {
      target.unset_params.push_back("params." + spec.name);
    }
  }
}

void Rule::require_complete(const Target& target) const {
  const auto missing = [&](std::string_view what, const auto& spec) {
    return declaration_error(target.location,
                             fmt::format("{} needs the {} {}", target.label.text(), what, quote(spec.name)),
                             spec.doc);
  };
  for (const InputSpec& spec : inputs) {
    if (!spec.optional && find_named(target.inputs, spec.name)->absent) {
      throw missing("input", spec);
    }
  }
  for (const ParamSpec& spec : params) {
    if (!spec.optional && find_named(target.params, spec.name) == nullptr) {
      throw missing("param", spec);
    }
  }
}

const Rules& builtin_rules() {
  static const Rules all = [] {
    Rules rules;
    for (const EmbeddedFile& file : builtin_rule_files) {
      const std::string name = fmt::format("<built-in>/{}", file.name);
      const toml::table document = parse_toml(std::string(file.text), name);
      rules.merge(read_rules({document.at("rules"), name, "rules"}, std::nullopt));
    }
    for (const EmbeddedFile& script : builtin_rule_scripts) {
      for (auto& [name, rule] : rules) {
        std::ranges::replace(rule.prototype.target.command.words, std::string(script.name),
                             std::string(script.text));
      }
    }
    return rules;
  }();
  return all;
}

const Rules& RuleBook::of_package(const std::string& package) {
  const std::lock_guard lock(mutex_);
  if (const auto known = packages_.find(package); known != packages_.end()) {
    return known->second;
  }
  const std::string name = build_file_name(workspace_, package);
  const std::string path = join_path(package, "BUILD.toml");
  RecordedReads reads;
  const toml::table document =
      frozen_status(workspace_, workspace_.on_disk(path)).exists()
          ? parse_toml(WorkspaceReader(workspace_, reads).toml_text(path, name), name)
          : toml::table();
  const toml::node* rules = document.get("rules");
  Rules found = rules != nullptr ? read_rules({*rules, name, "rules"}, package) : Rules();
  for (auto& [rule_name, rule] : found) {
    rule.prototype.target.reads = reads;
  }
  return packages_.emplace(package, std::move(found)).first->second;
}

const Rule& RuleBook::find(const Setting& setting, std::string_view package) {
  const std::string text = setting.string();
  const std::optional<OutputLabel> label = parse_label(text, package);
  const Rules& rules = label ? of_package(label->label.package) : builtin_rules();
  if (const auto found = rules.find(label ? label->label.name : text); found != rules.end()) {
    return found->second;
  }
  Strings candidates;
  for (const auto& [name, rule] : rules) {
    candidates.push_back((label ? text.substr(0, text.find(':') + 1) : "") + name);
  }
  if (!label && of_package(std::string(package)).contains(text)) {
    candidates = {":" + text};
  }
  throw setting.error(fmt::format("is {}, and there is no such rule", quote(text)),
                      choice_hint(text, candidates));
}

Strings settable_params(const Target& target, const Rule* rule) {
  Strings names = rule != nullptr ? names_of(rule->params) : Strings();
  for (const Named<Value>& param : target.params) {
    if (rule == nullptr || rule->takes_any_param() || file_of_param(target, param.name) != nullptr) {
      names.push_back(param.name);
    }
  }
  sort_unique(names);
  return names;
}

std::string build_file_name(const Workspace& workspace, std::string_view package) {
  return std::string(path_below(workspace.on_disk(join_path(package, "BUILD.toml")), workspace.top));
}

}  // namespace mlbuild
