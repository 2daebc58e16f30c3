#include "registry/mlflow_description.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/embedded_file.h"
#include "base/error.h"
#include "base/text.h"

namespace mlbuild {

extern const EmbeddedFiles mlflow_loader_files;

namespace {

using nlohmann::json;

constexpr int kCardVersion = 1;
constexpr std::string_view kPython = "3.13";

/// What model.json says that matters outside the loader.
struct Card {
  bool takes_images = false;
  bool has_convolutions = false;
  Strings classes;  ///< None for regression.
};

Card parse_card(const Registry::Found& found, const json& document) {
  if (document.at("format_version") != kCardVersion) {
    throw failure(fmt::format("{} has a model.json of format version {}, and this mlbuild exports version {}",
                              found.reference(), printable(document.at("format_version").dump()),
                              kCardVersion));
  }
  const auto network = document.at("architecture").at("model").get<std::string>();
  if (network == "module") {
    throw failure(found.reference() + " cannot be exported: its network is a custom C++ module",
                  "only mlbuild's trainer can load that code; run the model with torch_predict");
  }
  if (!contains(Strings{"mlp", "cnn", "resnet18", "resnet50"}, network)) {
    throw failure(
        fmt::format("{} cannot be exported: its network {} is unknown", found.reference(), quote(network)));
  }
  Card card;
  card.takes_images = document.at("preprocessing").at("kind") == "image";
  card.has_convolutions = network != "mlp" || document.contains("backbone");
  if (document.at("task") != "regression") {
    document.at("classes").get_to(card.classes);
  }
  return card;
}

Card read_card(const Registry::Found& found, std::string_view text) {
  try {
    return parse_card(found, json::parse(text));
  } catch (const json::exception& error) {
    throw failure(fmt::format("{} cannot be exported: its model.json is not torch_train's: {}",
                              found.reference(), printable(error.what())));
  }
}

/// A JSON string is one in YAML too.
std::string ascii_json(const json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, json::error_handler_t::replace);
}

json output_columns(const Card& card) {
  json columns = json::array();
  const auto add = [&](const std::string& name, const char* type) {
    columns.push_back({{"name", name}, {"type", type}, {"required", true}});
  };
  add("prediction", card.classes.empty() ? "double" : "string");
  for (const std::string& name : card.classes) {
    add("probability_" + name, "double");
  }
  return columns;
}

json table_params() {
  json params = json::array();
  for (const char* name : {"decimal", "date_order"}) {
    params.push_back({{"name", name}, {"type", "string"}, {"default", ""}, {"shape", nullptr}});
  }
  return params;
}

/// Python imports a name once, so models with different loaders can share a process only under two names.
std::string loader_name() {
  Hasher hasher;
  for (const EmbeddedFile& file : mlflow_loader_files) {
    hasher.update(file.text);
  }
  return "mlbuild_model_" + hasher.finish().hex().substr(0, 8);
}

/// It declares no inputs: MLflow would enforce their names and types, and refuse what torch_predict reads.
std::string mlmodel_text(const Registry::Found& found, const Card& card) {
  return fmt::format(
      R"(flavors:
  python_function:
    loader_module: {loader}
    code: code
    data: {data}
    env:
      conda: conda.yaml
      virtualenv: python_env.yaml
    python_version: "{python}"
metadata:
  mlbuild_name: {name}
  mlbuild_version: {number}
  mlbuild_run: {run}
signature:
  inputs: null
  outputs: {outputs}
  params: {params}
)",
      fmt::arg("loader", loader_name()), fmt::arg("data", kMlflowDataFolder), fmt::arg("python", kPython),
      fmt::arg("name", ascii_json(found.name)), fmt::arg("number", found.number),
      fmt::arg("run", ascii_json(found.version.run)),
      fmt::arg("outputs", ascii_json(ascii_json(output_columns(card)))),
      fmt::arg("params", card.takes_images ? "null" : ascii_json(ascii_json(table_params()))));
}

Strings requirements(const Card& card) {
  Strings packages{"mlflow>=3,<4", "numpy>=2", "pandas>=2", "safetensors>=0.4"};
  if (card.takes_images) {
    packages.emplace_back("pillow>=11");
  }
  if (card.has_convolutions) {
    packages.emplace_back("torch>=2.6");
  }
  return packages;
}

std::string conda_text(const Strings& packages) {
  return fmt::format(R"(name: mlflow-env
channels:
  - conda-forge
dependencies:
  - python={}
  - pip
  - pip:
      - {}
)",
                     kPython, join(packages, "\n      - "));
}

std::string python_env_text() {
  return fmt::format(R"(python: "{}"
build_dependencies:
  - pip
dependencies:
  - -r requirements.txt
)",
                     kPython);
}

}  // namespace

std::map<std::string, std::string> describe_for_mlflow(const Registry::Found& found, std::string_view card) {
  const Card model = read_card(found, card);
  const Strings packages = requirements(model);
  std::map<std::string, std::string> files{{"MLmodel", mlmodel_text(found, model)},
                                           {"requirements.txt", join(packages, "\n") + "\n"},
                                           {"conda.yaml", conda_text(packages)},
                                           {"python_env.yaml", python_env_text()}};
  const std::string loader = loader_name();
  for (const EmbeddedFile& file : mlflow_loader_files) {
    files.emplace(fmt::format("code/{}/{}", loader, file.name), file.text);
  }
  return files;
}

}  // namespace mlbuild
