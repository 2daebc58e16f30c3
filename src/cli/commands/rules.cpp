#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "workspace/declarations/package_set.h"

namespace mlbuild::cli {
namespace {

/// The built-in rules, and the workspace's if there is one.
Rules known_rules() {
  Rules all = builtin_rules();
  if (Workspace::find_top().empty()) {
    return all;
  }
  const Workspace workspace = Workspace::find();
  PackageSet packages(workspace, {});
  for (const Package* package : packages.below("")) {
    for (const auto& [name, rule] : packages.rules().of_package(package->path)) {
      all.emplace(rule.name, rule);
    }
  }
  return all;
}

std::string output_text(const Output& output) {
  return output.path + (output.shape == Output::Shape::Folder ? "/" : "");
}

Json param_spec_json(const ParamSpec& spec) {
  Json json{{"type", spec.type}, {"doc", spec.doc}, {"optional", spec.optional || spec.default_value}};
  if (spec.default_value) {
    json["default"] = param_json(spec.default_value->json());
  }
  if (spec.min) {
    json["min"] = metric_json(*spec.min);
  }
  if (spec.max) {
    json["max"] = metric_json(*spec.max);
  }
  for (const Value& choice : spec.choices) {
    json["choices"].push_back(param_json(choice.json()));
  }
  return json;
}

Json rule_json(const Rule& rule) {
  const Target& target = rule.prototype.target;
  Json json{{"description", target.description},
            {"inputs", Json::object()},
            {"params", Json::object()},
            {"outputs", Json::object()}};
  for (const InputSpec& spec : rule.inputs) {
    json["inputs"][spec.name] = {{"doc", spec.doc}, {"optional", spec.optional}};
  }
  for (const ParamSpec& spec : rule.params) {
    json["params"][spec.name] = param_spec_json(spec);
  }
  for (const Output& output : target.outputs) {
    json["outputs"][output.name] = output_text(output);
  }
  return json;
}

void print_rule(const Rule& rule) {
  std::vector<Strings> rows = transformed(rule.inputs, [](const InputSpec& spec) {
    return Strings{"input", spec.name, spec.optional ? "optional" : "required", printable(spec.doc)};
  });
  for (const ParamSpec& spec : rule.params) {
    const std::string need = spec.default_value ? " = " + spec.default_value->json()
                             : spec.optional    ? ", optional"
                                                : ", required";
    const Value choices{Value::Type::List, {}, spec.choices, {}};
    rows.push_back({"param", spec.name, printable(spec.type + need),
                    printable(spec.doc + (spec.choices.empty() ? "" : " One of " + choices.json() + "."))});
  }
  for (const Output& output : rule.prototype.target.outputs) {
    rows.push_back({"output", output.name, printable(output_text(output)), ""});
  }
  print_wrapped(fmt::format("{}\n  {}", printable(rule.name), printable(rule.prototype.target.description)),
                0);
  fmt::print("{}\n", table_text(rows, width_of(stdout), 4));
}

int rules(const Arguments& arguments) {
  Rules chosen = known_rules();
  if (!arguments.operands.empty()) {
    const std::string& text = arguments.operands[0];
    const std::string name = looks_like_label(text) ? Workspace::find().parse_label(text).label.text() : text;
    if (!chosen.contains(name)) {
      throw usage_error("there is no rule " + quote(text),
                        choice_hint(name, transformed(chosen, &Rules::value_type::first)));
    }
    std::erase_if(chosen, [&](const auto& entry) { return entry.first != name; });
  }
  Json listed = Json::object();
  for (const auto& [name, rule] : chosen) {
    if (arguments.json()) {
      listed[name] = rule_json(rule);
    } else {
      print_rule(rule);
    }
  }
  if (arguments.json()) {
    print_json({{"rules", listed}});
  }
  return 0;
}

}  // namespace

CommandSpec rules_command() {
  return {"rules", "Show the built-in rules and the workspace's own", "[RULE]",
          {},      {"mlbuild rules", "mlbuild rules torch_train"},    rules};
}

}  // namespace mlbuild::cli
