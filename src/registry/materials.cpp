#include "registry/materials.h"

#include <fmt/format.h>

#include "base/path.h"
#include "cache/variable_inputs.h"

namespace mlbuild {
namespace {

bool has_ending_of_weights(std::string_view path) {
  static constexpr std::array kEndings{".safetensors", ".pt", ".pth", ".ckpt", ".onnx", ".gguf", ".keras"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return path.ends_with(ending); });
}

bool covers(const Attribution& attribution, const std::string& name) {
  const std::string& subject = attribution.subject;
  return name.starts_with(subject) &&
         (name.size() == subject.size() || contains("/@[", name.substr(subject.size(), 1)));
}

/// The most specific one.
const Attribution* attribution_of(const std::string& name, const std::vector<Attribution>& all) {
  const Attribution* best = nullptr;
  for (const Attribution& attribution : all) {
    if (covers(attribution, name) && (best == nullptr || attribution.subject.size() > best->subject.size())) {
      best = &attribution;
    }
  }
  return best;
}

Material download_of(const RunRecord& record, const std::string& url, const ProvenanceBundle& bundle) {
  const std::vector<MadeOutput>& outputs = record.result.outputs;
  Material download{.kind = has_ending_of_weights(url) ? Material::Kind::Weights : Material::Kind::Data,
                    .name = record.label,
                    .content = outputs.size() == 1 ? outputs[0].content : Content(),
                    .origin = url};
  for (const ProvenanceBundle::Run& reader : bundle.runs) {
    for (const UsedInput& input : reader.record.inputs) {
      if (input.producer == record.result.run && kind_of(input) == Material::Kind::Weights) {
        download.kind = Material::Kind::Weights;
      }
    }
  }
  return download;
}

Material material_of(const UsedInput& input, const RunRecord& reader) {
  for (const Fact& fact : reader.facts) {
    const std::string tracked = fact.name.starts_with(kDataFact) ? fact.name.substr(kDataFact.size()) : "";
    if (!tracked.empty() && is_within(input.origin, tracked)) {
      const bool is_whole = input.origin == tracked;
      return {is_whole && kind_of(input) == Material::Kind::Weights ? Material::Kind::Weights
                                                                    : Material::Kind::Data,
              tracked, fact.value, is_whole ? input.content : Content()};
    }
  }
  return {.kind = kind_of(input),
          .name = input.origin_for_display(),
          .content = input.content,
          .origin = input.is_from_hub() || input.is_from_bucket() ? input.origin : ""};
}

}  // namespace

Material::Kind kind_of(const UsedInput& input) {
  if (has_ending_of_weights(input.origin) ||
      (input.is_from_hub() && !input.origin.starts_with("hf://datasets/")) ||
      (!input.is_source() && contains(Strings{"model", "weights", "checkpoint"}, input.input_name()))) {
    return Material::Kind::Weights;
  }
  return input.is_source() && input.content.is_file() && is_code_or_configuration(input.origin)
             ? Material::Kind::Code
             : Material::Kind::Data;
}

std::vector<Material> materials_of(const ProvenanceBundle& bundle) {
  std::map<std::tuple<std::string, std::string, Digest>, Material> found;
  const auto add = [&](Material material) {
    if (const Attribution* attribution = attribution_of(material.name, bundle.attributions)) {
      material.kind = material.kind == Material::Kind::Code ? Material::Kind::Data : material.kind;
      material.license = attribution->license;
      material.origin = attribution->origin.empty() ? material.origin : attribution->origin;
    }
    found.try_emplace(
        {material.name, material.version, material.version.empty() ? material.content.digest : Digest()},
        material);
  };
  for (const ProvenanceBundle::Run& run : bundle.runs) {
    if (const Fact* url = find_named(run.record.facts, "url")) {
      add(download_of(run.record, url->value, bundle));
    }
    for (const UsedInput& input : run.record.inputs) {
      if (input.producer.empty() || input.origin.starts_with("registry:")) {
        add(material_of(input, run.record));
      }
    }
  }
  return transformed(found, [](const auto& entry) { return entry.second; });
}

std::vector<Attribution> attributions_used(const ProvenanceBundle& bundle,
                                           const std::vector<Attribution>& all) {
  std::set<const Attribution*> used;
  for (const Material& material : all.empty() ? std::vector<Material>() : materials_of(bundle)) {
    used.insert(attribution_of(material.name, all));
  }
  used.erase(nullptr);
  return transformed(used, [](const Attribution* attribution) { return *attribution; });
}

std::set<UsedPackage> packages_of(const ProvenanceBundle& bundle) {
  std::set<UsedPackage> packages;
  for (const ProvenanceBundle::Run& run : bundle.runs) {
    packages.merge(packages_used(run.record, run.host_inputs));
  }
  return packages;
}

std::map<std::string, std::string> params_of(const RunRecord& record) {
  std::map<std::string, std::string> params;
  for (const Fact& param : record.result.logged_params) {
    params[param.name] = param.value;
  }
  for (const auto& [kind, name, value] : Manifest(record.manifest).parse()) {
    if (kind == "param") {
      params[name] = value;
    }
  }
  return params;
}

std::vector<Fact> compute_of(const RunRecord& record) {
  std::vector<Fact> compute{{"seconds", fmt::format("{:.3f}", record.result.seconds)}};
  for (const char* name : {"cpus", "processor", "gpus", "nodes", "executor"}) {
    if (const Fact* fact = find_named(record.facts, name)) {
      compute.push_back(*fact);
    }
  }
  return compute;
}

}  // namespace mlbuild
