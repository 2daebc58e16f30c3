#include "action/action.h"

namespace mlbuild {
namespace {

/// Raise it when steps come to see something different, so that no older result is served.
constexpr std::string_view kManifestFormat = "1";

void describe_command(const Action& action, Manifest& manifest) {
  manifest.add("package", "", action.package);
  if (action.rule_package) {
    manifest.add("package", "of the rule", *action.rule_package);
  }
  if (action.command.is_script) {
    manifest.add("command", "script", action.command.words.at(0));
  } else {
    manifest.add("command", "words", "[" + join(transformed(action.command.words, quote), ", ") + "]");
  }
}

void describe_files(const Action& action, Manifest& manifest) {
  for (const Output& output : action.outputs) {
    manifest.add("output", output.name,
                 output.shape == Output::Shape::Folder ? output.path + "/" : output.path);
    if (!output.from.empty()) {
      manifest.add("output_from", output.name, output.from);
    }
  }
  if (action.readable) {
    manifest.add("may_read", "", "");
  }
  if (action.each) {
    manifest.add("each", action.each->input, std::to_string(action.each->batch));
  }
  // Only a result with this line was checked for files that a share looked for and another had.
  if (action.each || names_share(action.label)) {
    manifest.add("shares", "", "by stem");
  }
  for (const UsedInput& file : action.files) {
    manifest.add(file.role, file.name, file.content);
  }
  for (const ActionInput& input : action.inputs) {
    manifest.add("input_name", input.name, input.file_name);
    if (!input.at.empty()) {
      manifest.add("at", input.name, input.at);
    }
  }
}

void describe_surroundings(const Action& action, Manifest& manifest) {
  for (const Named<std::string>& variable : action.env) {
    manifest.add("env", variable.name, variable.value);
  }
  for (const Named<std::string>& variable : action.pass_env) {
    manifest.add("pass_env", variable.name, variable.value);
  }
  for (const std::string& name : action.secrets) {
    manifest.add("secret", name, "");
  }
  for (const std::string& name : action.tools) {
    manifest.add("tool", name, "");
  }
  manifest.add("resource", "cpus", action.has_auto_cpus() ? "auto" : std::to_string(action.cpus));
  manifest.add("resource", "gpus", std::to_string(action.gpus));
  if (action.nodes > 1) {
    manifest.add("resource", "nodes", std::to_string(action.nodes));
  }
  manifest.add("network", "", action.network ? "true" : "false");
  if (action.is_offline) {
    manifest.add("network", "declared", "false");
  }
  if (action.environment) {
    action.environment->describe(manifest);
  }
  if (action.trainer) {
    manifest.add("environment", "trainer sources", action.trainer->sources);
    manifest.add("environment", "libtorch", action.trainer->libtorch);
    manifest.add("environment", "trainer toolchain", action.trainer->toolchain);
  }
}

Manifest manifest_without(const Action& action, std::string_view left_out_param) {
  Manifest manifest;
  manifest.add("format", "", kManifestFormat);
  for (const Named<Value>& param : action.params) {
    manifest.add("param", param.name, param.name == left_out_param ? "" : param.value.json());
  }
  if (action.kind == Action::Kind::Fetch) {
    manifest.add("command", "", "fetch");
    return manifest;
  }
  describe_command(action, manifest);
  describe_files(action, manifest);
  describe_surroundings(action, manifest);
  return manifest;
}

}  // namespace

Manifest manifest_of(const Action& action) {
  return manifest_without(action, "");
}

ActionKey family_key(const Action& action) {
  return manifest_without(action, action.grows).key();
}

}  // namespace mlbuild
