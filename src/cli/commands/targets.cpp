#include <fmt/format.h>

#include "action/credentials.h"
#include "cli/building/request.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"

namespace mlbuild::cli {
namespace {

Json target_json(const Target& target) {
  Json json{{"label", target.label.text()}, {"description", target.description}, {"rule", target.rule},
            {"manual", target.manual},      {"inputs", Json::object()},          {"outputs", Json::object()},
            {"params", Json::object()}};
  for (const Input& input : target.inputs) {
    if (input.label) {
      json["inputs"][input.name] =
          input.label->label.text() + (input.label->output.empty() ? "" : "#" + input.label->output);
    } else if (!input.absent) {
      json["inputs"][input.name] = !input.address.empty()        ? input.address
                                   : !input.registered.empty()   ? "registry:" + input.registered
                                   : input.path.starts_with('/') ? input.path
                                                                 : "//" + input.path;
    }
  }
  for (const Output& output : target.outputs) {
    json["outputs"][output.name] = output.path + (output.shape == Output::Shape::Folder ? "/" : "");
  }
  for (const Named<Value>& param : target.params) {
    json["params"][param.name] = param_json(Masker().value(param.name, param.value).json());
  }
  return json;
}

int targets(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  PackageSet packages(workspace, {});
  std::map<std::string, const Target*> found;
  for (const Pattern& pattern : patterns_of(arguments, workspace)) {
    for (const DeclaredTarget* entry : packages.match(pattern)) {
      found[entry->target.label.text()] = &entry->target;
    }
  }

  Json listed = Json::object();
  std::vector<Strings> rows;
  for (const auto& [label, target] : found) {
    if (arguments.json()) {
      listed[label] = target_json(*target);
    } else {
      rows.push_back(
          {printable(label), printable((target->manual ? "(manual) " : "") + target->description)});
    }
  }
  if (arguments.json()) {
    print_json({{"targets", listed}});
  }
  fmt::print("{}", table_text(rows, width_of(stdout)));
  return 0;
}

}  // namespace

CommandSpec targets_command() {
  return {.name = "targets",
          .summary = "List targets",
          .operands = "[PATTERN...]",
          .examples = {"mlbuild targets", "mlbuild targets //models:all"},
          .run = targets};
}

}  // namespace mlbuild::cli
