#include "engine/describer.h"

#include <fmt/format.h>

#include "base/parallel.h"
#include "base/path.h"
#include "base/units.h"
#include "os/machine.h"

namespace mlbuild {
namespace {

/// Raise it when steps come to see something different, so that no older result is served.
constexpr std::string_view kManifestFormat = "1";

void describe_materials(const Action& action, Manifest& manifest) {
  const Target& target = *action.target;
  for (const Material& material : action.materials) {
    if (material.input == nullptr) {
      manifest.add("source", material.path, material.scan.content);
    } else {
      manifest.add("input", join_path(material.input->name, material.path), material.scan.content);
    }
  }
  for (size_t i = 0; i < target.inputs.size(); ++i) {
    manifest.add("input_name", target.inputs[i].name, action.input_names[i]);
    if (!target.inputs[i].at.empty()) {
      manifest.add("at", target.inputs[i].name, target.inputs[i].at);
    }
  }
}

void describe_surroundings(const Action& action, Manifest& manifest) {
  const Target& target = *action.target;
  for (const Named<std::string>& variable : target.env) {
    manifest.add("env", variable.name, variable.value);
  }
  for (const std::string& name : target.pass_env) {
    const auto value = action.passed.find(name);
    manifest.add("pass_env", name, value != action.passed.end() ? Digest::of(value->second).hex() : "unset");
  }
  for (const std::string& name : target.secrets) {
    manifest.add("secret", name, "");
  }
  for (const std::string& name : target.tools) {
    manifest.add("tool", name, "");
  }
  manifest.add("resource", "cpus", std::to_string(action.cpus));
  manifest.add("resource", "gpus", std::to_string(action.gpus));
  manifest.add("network", "", target.network ? "true" : "false");
  if (action.environment) {
    action.environment->describe(manifest);
  }
  if (action.trainer != nullptr) {
    manifest.add("environment", "trainer sources", action.trainer->sources);
    manifest.add("environment", "libtorch", action.trainer->libtorch);
    manifest.add("environment", "trainer toolchain", action.trainer->toolchain);
  }
}

Manifest manifest_without(const Action& action, std::string_view left_out_param) {
  const Target& target = *action.target;
  const bool fetches = target.kind == Target::Kind::Fetch;
  Manifest manifest;
  manifest.add("format", "", kManifestFormat);
  for (const Named<Value>& param : target.params) {
    if (!fetches || param.name != "urls") {
      manifest.add("param", param.name, param.name == left_out_param ? "" : param.value.json());
    }
  }
  if (fetches) {
    manifest.add("command", "", "fetch");
    return manifest;
  }
  manifest.add("package", "", target.package());
  if (target.rule_package) {
    manifest.add("package", "of the rule", *target.rule_package);
  }
  if (target.command.is_script) {
    manifest.add("command", "script", target.command.words[0]);
  } else {
    Strings words;
    std::ranges::transform(target.command.words, std::back_inserter(words), quote);
    manifest.add("command", "words", "[" + join(words, ", ") + "]");
  }
  for (const Output& output : target.outputs) {
    manifest.add("output", output.name,
                 output.shape == Output::Shape::Folder ? output.path + "/" : output.path);
  }
  describe_materials(action, manifest);
  describe_surroundings(action, manifest);
  return manifest;
}

}  // namespace

Manifest manifest_of(const Action& action) {
  return manifest_without(action, "");
}

const Trainer* Describer::trainer_for(const Target& target) const {
  if (target.environment != Target::Environment::Trainer) {
    return nullptr;
  }
  const RemoteExecutor* far = context_.executor_for(target);
  if (far != nullptr && far->facts().trainers.empty()) {
    throw failure(fmt::format("{} needs the trainer, and the mlbuild of the executor {} has none",
                              target.label.text(), far->settings().name));
  }
  return far != nullptr ? far->facts().trainers.data() : &context_.trainer.get();
}

int Describer::gpus_for(const Target& target) const {
  const int wanted = target.resources.gpus;
  if (wanted == 0) {
    return 0;
  }
  const RemoteExecutor* far = context_.executor_for(target);
  const auto offered = [&] {
    return far != nullptr ? far->facts().gpus : static_cast<int>(context_.gpus->size());
  };
  const bool has_cuda = target.environment != Target::Environment::Trainer || trainer_for(target)->cuda;
  if (wanted == Resources::kGpuIfAny) {
    return has_cuda && offered() > 0 ? 1 : 0;
  }
  const auto refuse = [&](std::string_view cause) {
    return declaration_error(
        target.location,
        fmt::format("{} asks for {}, but {}", target.label.text(), counted(wanted, "GPU"), cause),
        "gpus = \"auto\" takes one if it can, and otherwise none");
  };
  if (!has_cuda) {
    throw refuse("the trainer was built with a CPU-only libtorch");
  }
  if (wanted > offered()) {
    throw refuse(fmt::format(
        "{} offers {}", far != nullptr ? "the executor " + far->settings().name : "this machine", offered()));
  }
  return wanted;
}

Scan Describer::scan(const std::string& path, bool afresh) {
  constexpr double kFreshSeconds = 1;
  if (!afresh && has_folders_) {
    const std::lock_guard lock(mutex_);
    const auto known = folders_.find(path);
    if (known != folders_.end() && known->second.second > steady_seconds() - kFreshSeconds) {
      return known->second.first;
    }
  }
  Scan found = scan_source(path, context_.digests);
  if (found.content.kind == Content::Kind::None) {
    throw failure(printable(path) + " is gone, or is a link to nothing");
  }
  if (found.tree) {
    const std::lock_guard lock(mutex_);
    folders_[path] = {found, steady_seconds()};
    has_folders_ = true;
  }
  return found;
}

void Describer::add_source(Action& action, const Input* input, const std::string& path, bool afresh) {
  Material& material = action.materials.emplace_back();
  material.input = input;
  material.path = input == nullptr ? path : "";
  material.origin = context_.places.on_disk(path);
  material.scan = scan(material.origin, afresh);
}

void Describer::add_registered(Action& action, const Input& input, std::string& name) {
  const Result result = context_.registered(input.registered);
  for (const MadeOutput& output : result.outputs) {
    const bool stands_alone = result.outputs.size() == 1;
    name = stands_alone ? file_name(output.path) : input.name;
    Material& material = action.materials.emplace_back(
        Material{&input, stands_alone ? "" : output.path, {}, {output.content}});
    material.stored = true;
    material.recorded = std::make_shared<const UsedInput>(
        UsedInput{"input", join_path(input.name, material.path), "registry:" + input.registered,
                  output.content, result.run});
  }
}

void Describer::add_input(Action& action, const Input& input, bool afresh) {
  std::string& name = action.input_names.emplace_back();
  if (input.absent) {
    return;
  }
  // A folder of several things is named after the input, so that renaming a target reruns nothing.
  name = input.name;
  if (!input.registered.empty()) {
    add_registered(action, input, name);
    return;
  }
  if (!input.label) {
    add_source(action, &input, input.path, afresh);
    if (const std::string_view own = file_name(input.path); !own.empty() && own != "..") {
      name = own;
    }
    return;
  }
  for (const TargetId id : input.producers) {
    const TargetReport& producer = built_[id];
    const Label& label = producer.target->label;
    const std::string_view member = input.label->label.member().empty() ? label.member() : "";
    const bool picks_one = !input.label->output.empty() || producer.result->outputs.size() == 1;
    for (const MadeOutput& output : producer.result->outputs) {
      if (!input.label->output.empty() && output.name != input.label->output) {
        continue;
      }
      const bool stands_alone = picks_one && member.empty();
      if (stands_alone) {
        name = file_name(output.path);
      }
      action.materials.push_back({&input,
                                  stands_alone ? "" : join_path(member, output.path),
                                  {},
                                  {output.content},
                                  producer.target,
                                  &*producer.result,
                                  &output,
                                  true});
      action.materials.back().origin = context_.outputs.path_of(label, output.path);
    }
  }
}

Action Describer::describe(const Target& target, bool afresh) {
  Action action;
  action.target = &target;
  action.executor = context_.executor_for(target);
  action.cpus = target.resources.cpus;
  if (action.cpus == Resources::kAllCpus) {
    action.cpus =
        action.executor != nullptr ? action.executor->facts().cpus : static_cast<int>(processor_count());
  }
  // Slurm would keep such a job pending for ever.
  if (const int most = action.executor != nullptr && action.cpus > 1 ? action.executor->facts().most_cpus : 0;
      most > 0 && action.cpus > most) {
    throw failure(fmt::format("it asks for {} CPUs, and no node of {} has more than {}", action.cpus,
                              action.executor->settings().name, most));
  }
  action.gpus = gpus_for(target);
  action.trainer = trainer_for(target);
  if (target.environment == Target::Environment::Declared) {
    action.environment = context_.environments.pin(target.environment_parts);
  }
  for (const std::string& name : target.pass_env) {
    if (const std::optional<std::string> value = environment_variable(name)) {
      action.passed[name] = *value;
    }
  }
  action.materials.reserve(target.sources.size() + target.inputs.size());
  for (const std::string& path : target.sources) {
    add_source(action, nullptr, path, afresh);
  }
  for (const Input& input : target.inputs) {
    add_input(action, input, afresh);
  }
  action.manifest = manifest_of(action);
  action.key = action.manifest.key();
  action.described_at = steady_seconds();
  return action;
}

ActionKey family_key(const Action& action) {
  return manifest_without(action, action.target->grows).key();
}

std::vector<UsedInput> used_inputs(const Action& action) {
  std::vector<UsedInput> inputs;
  for (const Material& material : action.materials) {
    if (material.recorded) {
      inputs.push_back(*material.recorded);
      continue;
    }
    if (material.input == nullptr) {
      inputs.push_back({"source", material.path, material.path, material.scan.content, {}});
      continue;
    }
    UsedInput used{"input",
                   join_path(material.input->name, material.path),
                   material.input->path,
                   material.scan.content,
                   {}};
    if (material.producer != nullptr) {
      used.origin = material.producer->label.text() + "#" + material.output->name;
      used.producer = material.result->run;
    }
    inputs.push_back(std::move(used));
  }
  return inputs;
}

}  // namespace mlbuild
