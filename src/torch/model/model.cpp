#include "model/model.h"

#include <nlohmann/json.hpp>

#include "data/safetensors.h"
#include "model/runtime.h"
#include "step/error.h"

namespace mlbuild::trainer {
namespace {

using nlohmann::json;

constexpr const char* kCardFile = "model.json";
constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kBackbonePrefix = "backbone.";
constexpr const char* kHeadPrefix = "head.";

const char* module_file(const Architecture& architecture) {
  return architecture.model == "exported" ? "module.pt2" : "module.so";
}

json architecture_to_json(const Architecture& architecture) {
  json entry = {{"model", architecture.model},
                {"input_shape", architecture.input_shape},
                {"outputs", architecture.outputs},
                {"dropout", architecture.dropout}};
  if (!architecture.is_resnet() && architecture.model != "exported") {
    entry["hidden"] = architecture.hidden;
  }
  if (architecture.model == "cnn") {
    entry["channels"] = architecture.channels;
  }
  return entry;
}

Architecture architecture_from_json(const json& entry) {
  Architecture architecture;
  entry.at("model").get_to(architecture.model);
  entry.at("input_shape").get_to(architecture.input_shape);
  entry.at("outputs").get_to(architecture.outputs);
  entry.at("dropout").get_to(architecture.dropout);
  architecture.hidden = entry.value("hidden", Shape{});
  architecture.channels = entry.value("channels", Shape{});
  return architecture;
}

}  // namespace

Model read_model(const fs::path& folder) {
  if (!fs::exists(folder / kCardFile)) {
    throw Error("{} is not a model: it has no {}; give the output of torch_train", display_name(folder),
                kCardFile);
  }
  try {
    const json card = read_json(folder / kCardFile);
    Model model;
    model.schema = schema_from_json(card);
    model.architecture = architecture_from_json(card.at("architecture"));
    if (model.architecture.outputs != model.schema.target.outputs()) {
      throw Error("{} has {} outputs for {} classes", kCardFile, model.architecture.outputs,
                  model.schema.target.classes.size());
    }
    if (model.architecture.model == "module" || model.architecture.model == "exported") {
      model.architecture.module_path = fs::absolute(folder / module_file(model.architecture));
    }
    if (model.architecture.model == "exported") {
      model.architecture.exported = load_exported(model.architecture.module_path);
    }
    model.weights = read_safetensors(folder / kWeightsFile).arrays;
    if (!model.schema.backbone.empty()) {
      model.backbone_weights = under_prefix(model.weights, kBackbonePrefix);
      model.weights = under_prefix(model.weights, kHeadPrefix);
    }
    return model;
  } catch (const std::exception& error) {
    throw Error("cannot read the model in {}: {}", display_name(folder), error.what());
  }
}

void write_model(const fs::path& folder, const Model& model) {
  json card = schema_to_json(model.schema);
  card["architecture"] = architecture_to_json(model.architecture);
  if (model.architecture.is_resnet() || !model.schema.backbone.empty()) {
    card["preprocessing"]["mean"] = kResNetMean;
    card["preprocessing"]["std"] = kResNetDeviation;
  }
  write_json(folder / kCardFile, card);

  NamedArrays weights = model.weights;
  if (!model.schema.backbone.empty()) {
    weights = with_prefix(model.weights, kHeadPrefix);
    weights.merge(with_prefix(model.backbone_weights, kBackbonePrefix));
  }
  write_weights(folder / kWeightsFile, weights);
  if (!model.architecture.module_path.empty()) {
    write_file(folder / module_file(model.architecture), MappedFile(model.architecture.module_path).bytes());
  }
}

}  // namespace mlbuild::trainer
