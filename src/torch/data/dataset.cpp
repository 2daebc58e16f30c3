#include "data/dataset.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <span>

#include "data/safetensors.h"
#include "step/error.h"

namespace mlbuild::trainer {
namespace {

constexpr const char* kSchemaFile = "dataset.json";
constexpr const char* kBackboneFile = "backbone.safetensors";

const char* file_name(Part part) {
  return part == Part::kTrain ? "train.safetensors" : "test.safetensors";
}

bool inputs_fit(const Array& inputs, const Schema& schema) {
  if (!schema.backbone.empty()) {
    return inputs.type == ElementType::kF32 && inputs.shape.size() == 2;
  }
  const bool is_image = schema.preprocessing.kind == Preprocessing::Kind::kImage;
  return inputs.type == (is_image ? ElementType::kU8 : ElementType::kF32) && !inputs.shape.empty() &&
         inputs.row_shape() == schema.preprocessing.shape;
}

bool labels_fit(const Array& labels, int64_t count, const Target& target) {
  if (labels.shape != Shape{count}) {
    return false;
  }
  if (target.is_regression()) {
    return labels.type == ElementType::kF32;
  }
  const auto is_class = [&](int64_t label) { return label >= 0 && label < target.outputs(); };
  return labels.type == ElementType::kI64 &&
         std::ranges::all_of(std::span(labels.data<int64_t>(), static_cast<size_t>(count)), is_class);
}

Samples read_samples(const fs::path& folder, Part part, const Schema& schema) {
  NamedArrays arrays = read_safetensors(folder / file_name(part)).arrays;
  Samples samples{arrays["inputs"], arrays["labels"]};
  if (!inputs_fit(samples.inputs, schema) || !labels_fit(samples.labels, samples.count(), schema.target)) {
    throw Error("the inputs and labels in {} are not what {} describes", file_name(part), kSchemaFile);
  }
  return samples;
}

}  // namespace

Dataset read_dataset(const fs::path& folder) {
  if (!fs::exists(folder / kSchemaFile)) {
    throw Error(
        "input data: {} has no {}; give the output of idx_dataset, image_dataset, table_dataset or "
        "torch_features",
        display_name(folder), kSchemaFile);
  }
  try {
    Dataset dataset;
    dataset.schema = schema_from_json(read_json(folder / kSchemaFile));
    dataset.train = read_samples(folder, Part::kTrain, dataset.schema);
    dataset.test = read_samples(folder, Part::kTest, dataset.schema);
    if (!dataset.schema.backbone.empty()) {
      dataset.backbone_weights = read_safetensors(folder / kBackboneFile).arrays;
    }
    return dataset;
  } catch (const std::exception& error) {
    throw Error("input data: {}", error.what());
  }
}

void write_schema(const fs::path& folder, const Schema& schema) {
  write_json(folder / kSchemaFile, schema_to_json(schema));
}

void write_backbone(const fs::path& folder, const NamedArrays& weights) {
  write_weights(folder / kBackboneFile, weights);
}

void write_samples(const fs::path& folder, Part part, const Samples& samples) {
  write_samples(folder, part, samples.labels, samples.inputs.type, samples.inputs.row_shape(),
                [&](OutputFile& file) { file.write(samples.inputs.bytes); });
}

void write_samples(const fs::path& folder, Part part, const Array& labels, ElementType input_type,
                   Shape input_shape, const std::function<void(OutputFile&)>& write_inputs) {
  OutputFile file(folder / file_name(part));
  input_shape.insert(input_shape.begin(), labels.rows());
  write_safetensors_header(file,
                           {{"labels", labels.type, labels.shape}, {"inputs", input_type, input_shape}});
  file.write(labels.bytes);
  write_inputs(file);
  file.commit();
}

Array class_labels(std::vector<int64_t> indices) {
  Shape shape{std::ssize(indices)};
  return Array::of(ElementType::kI64, std::move(shape), std::move(indices));
}

}  // namespace mlbuild::trainer
