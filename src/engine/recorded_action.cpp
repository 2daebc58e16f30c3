#include "engine/recorded_action.h"

#include <fmt/format.h>

#include "base/path.h"
#include "base/units.h"

namespace mlbuild {
namespace {

Error unsound(const Target& target, std::string_view what) {
  return failure(fmt::format("the record of {} has {}", printable(target.label.text()), what));
}

std::string inner_path(const Target& target, std::string_view path) {
  if (leaves_folder(normal_path(path))) {
    throw unsound(target, "a path that leaves its folder: " + printable(path));
  }
  return normal_path(path);
}

Value value_in(const Target& target, const std::string& json) {
  const std::optional<Value> value = Value::from_json(json);
  if (!value) {
    throw unsound(target, "a value that cannot be read: " + printable(json));
  }
  return *value;
}

}  // namespace

Input& RecordedAction::input_named(const std::string& name) {
  Input* input = find_named(target.inputs, name);
  if (input == nullptr) {
    throw unsound(target, "an unknown input " + quote(name));
  }
  return *input;
}

void RecordedAction::take(const Manifest::Field& field, PinnedEnvironment& environment) {
  const auto& [kind, name, value] = field;
  if (kind == "param") {
    target.params.push_back({name, value_in(target, value), {}});
  } else if (kind == "package") {
    (name.empty() ? target.template_package : target.rule_package) = inner_path(target, value);
  } else if (kind == "command" && name.empty()) {
    target.kind = Target::Kind::Fetch;
  } else if (kind == "command") {
    target.command = {
        name == "script" ? Strings{value} : value_in(target, value).words(), name == "script", {}};
  } else if (kind == "output") {
    target.outputs.push_back({name,
                              inner_path(target, value),
                              value.ends_with('/') ? Output::Shape::Folder : Output::Shape::File,
                              {}});
  } else if (kind == "input_name") {
    target.inputs.push_back({.name = inner_path(target, name), .absent = value.empty()});
    action.input_names.push_back(inner_path(target, value));
  } else if (kind == "at") {
    inner_path(target, "above/" + value);
    input_named(name).at = value;
  } else if (kind == "env") {
    target.env.push_back({name, value, {}});
  } else if (kind == "pass_env" || kind == "secret" || kind == "tool") {
    (kind == "pass_env" ? target.pass_env : kind == "secret" ? target.secrets : target.tools).push_back(name);
  } else if (kind == "resource") {
    (name == "cpus" ? action.cpus : action.gpus) = static_cast<int>(parse_number(value).value_or(0));
  } else if (kind == "network") {
    target.network = value == "true";
  } else if (environment.take(field)) {
    target.environment = Target::Environment::Declared;
  } else if (kind == "environment") {
    target.environment = Target::Environment::Trainer;
  }
}

RecordedAction::RecordedAction(const RunRecord& record) {
  target.label = parse_label(record.label, "").value_or(OutputLabel{{"", "unknown"}, {}}).label;
  action.target = &target;
  action.manifest = Manifest(record.manifest);
  action.key = action.manifest.key();
  action.described_at = steady_seconds();
  PinnedEnvironment environment{.recipe = {.name = "of " + record.label}};
  for (const Manifest::Field& field : action.manifest.parse()) {
    take(field, environment);
  }
  if (const Fact* image = find_named(record.facts, "image")) {
    environment.recipe.image = image->value;
    environment.recipe.image_kind = image->value.ends_with(".sif")  ? EnvironmentPart::Kind::ImageFile
                                    : image->value.starts_with('/') ? EnvironmentPart::Kind::Dockerfile
                                                                    : EnvironmentPart::Kind::Image;
  }
  if (target.environment == Target::Environment::Declared) {
    action.environment = std::make_shared<const PinnedEnvironment>(std::move(environment));
  }
  for (const UsedInput& used : record.inputs) {
    Material& material = action.materials.emplace_back();
    const std::string name = used.name.substr(0, used.name.find('/'));
    material.input = used.role == "source" ? nullptr : &input_named(name);
    material.path = inner_path(target, material.input == nullptr ? used.name : path_below(used.name, name));
    material.scan.content = used.content;
    material.stored = true;
    material.recorded = std::make_shared<const UsedInput>(used);
    if (material.input == nullptr) {
      target.sources.push_back(material.path);
    }
  }
}

}  // namespace mlbuild
