#include "registry/cyclonedx.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/units.h"
#include "os/net/http.h"
#include "registry/materials.h"

namespace mlbuild {
namespace {

using Json = nlohmann::ordered_json;

void add_property(Json& owner, const std::string& name, const std::string& value) {
  if (!value.empty()) {
    owner["properties"].push_back({{"name", "mlbuild:" + name}, {"value", value}});
  }
}

void add_hash(Json& component, const ProvenanceBundle& bundle, const Content& file) {
  if (const std::string sha256 = bundle.sha256_of(file); !sha256.empty()) {
    component["hashes"].push_back({{"alg", "SHA-256"}, {"content", sha256}});
  } else if (file.digest) {
    add_property(component, "xxh3_128", file.digest.hex());
  }
}

void add_file_components(Json& owner, const ProvenanceBundle& bundle, const std::string& name,
                         const Content& content) {
  bundle.for_each_file(name, content, [&](const std::string& path, const Content& file) {
    Json component{{"type", "file"}, {"name", path}};
    add_hash(component, bundle, file);
    owner["components"].push_back(std::move(component));
  });
}

Json material_component(const Material& material, const ProvenanceBundle& bundle) {
  constexpr std::array kTypes{"data", "machine-learning-model", "file"};
  Json component{{"type", kTypes.at(static_cast<size_t>(material.kind))}, {"name", material.name}};
  if (!material.version.empty()) {
    component["version"] = material.version;
  }
  add_hash(component, bundle, material.content);
  if (material.kind == Material::Kind::Data) {
    component["data"].push_back({{"type", "dataset"}, {"name", material.name}});
  }
  if (material.kind != Material::Kind::Code) {
    component["licenses"].push_back(
        {{"license", {{"name", material.license.empty() ? "unknown" : material.license}}}});
    add_property(component, "origin", material.origin.empty() ? "unknown" : material.origin);
  }
  return component;
}

Json package_component(const UsedPackage& package) {
  Json component{{"type", "library"}, {"name", package.name}};
  std::string purl = package.is_conda
                         ? "pkg:conda/" + url_escaped(package.name)
                         : "pkg:pypi/" + url_escaped(replace_all(lowercase(package.name), "_", "-"));
  if (!package.version.empty()) {
    component["version"] = package.version;
    purl += "@" + url_escaped(package.version);
  }
  component["purl"] = purl;
  return component;
}

Json task_of(const RunRecord& record) {
  Json task{{"bom-ref", "run:" + record.result.run},
            {"uid", record.result.run},
            {"name", record.label},
            {"taskTypes", Json::array({"build"})},
            {"timeStart", time_text(record.started_ms)}};
  add_property(task, "user", record.user);
  add_property(task, "git:commit", record.git.commit);
  add_property(task, "git:state", record.git.state);
  for (const auto& [name, value] : params_of(record)) {
    add_property(task, "param:" + name, value);
  }
  for (const Fact& fact : compute_of(record)) {
    add_property(task, "compute:" + fact.name, fact.value);
  }
  return task;
}

Json model_component(const ProvenanceBundle& bundle, const Registry::Found* found) {
  const RunRecord& made = bundle.runs.at(0).record;
  Json model{{"type", "machine-learning-model"},
             {"bom-ref", "model"},
             {"name", found != nullptr ? found->name : made.label},
             {"version", found != nullptr ? std::to_string(found->number) : made.result.run}};
  for (const MadeOutput& output : made.result.outputs) {
    add_file_components(model, bundle, output.path, output.content);
  }
  add_property(model, "run", made.result.run);
  if (found != nullptr) {
    add_property(model, "record_sha256", found->version.record_sha256);
  }
  Json& card = model["modelCard"] = Json::object();
  for (const auto& [name, value] : params_of(made)) {
    add_property(card, "param:" + name, value);
  }
  const auto add_metrics = [&](const std::string& label, const Metrics& metrics) {
    for (const Metric& metric : metrics) {
      card["quantitativeAnalysis"]["performanceMetrics"].push_back(
          {{"type", metric.name}, {"value", fmt::format("{}", metric.value)}, {"slice", label}});
    }
  };
  add_metrics(made.label, made.result.metrics);
  for (const ProvenanceBundle::Test& test : bundle.tests) {
    add_metrics(test.label, test.metrics);
  }
  return model;
}

}  // namespace

std::string cyclonedx_bom(const ProvenanceBundle& bundle, const Registry::Found* found) {
  Json model = model_component(bundle, found);
  Json components = Json::array();
  Json references = Json::array();
  const auto add = [&](Json component) {
    references.push_back(component["bom-ref"] = fmt::format("component:{}", components.size() + 1));
    if (component["type"] == "data") {
      model["modelCard"]["modelParameters"]["datasets"].push_back({{"ref", references.back()}});
    }
    components.push_back(std::move(component));
  };
  for (const Material& material : materials_of(bundle)) {
    add(material_component(material, bundle));
  }
  for (const UsedPackage& package : packages_of(bundle)) {
    add(package_component(package));
  }

  Json bom{{"bomFormat", "CycloneDX"}, {"specVersion", "1.6"}, {"version", 1}};
  bom["metadata"]["tools"]["components"].push_back(
      {{"type", "application"}, {"name", "mlbuild"}, {"version", MLBUILD_VERSION}});
  bom["metadata"]["component"] = std::move(model);
  bom["components"] = std::move(components);
  bom["dependencies"].push_back({{"ref", "model"}, {"dependsOn", references}});
  Json workflow{{"bom-ref", "workflow"},
                {"uid", bundle.runs[0].record.result.run},
                {"taskTypes", Json::array({"build"})}};
  workflow["tasks"] =
      transformed(bundle.runs, [](const ProvenanceBundle::Run& run) { return task_of(run.record); });
  bom["formulation"][0]["workflows"].push_back(std::move(workflow));
  return bom.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace mlbuild
