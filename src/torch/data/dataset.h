#pragma once

#include <functional>
#include <vector>

#include "data/array.h"
#include "data/schema.h"
#include "step/files.h"

// Prepared data: a folder of dataset.json, train.safetensors and test.safetensors.
namespace mlbuild::trainer {

struct Samples {
  /// Images as bytes, by sample, channel, row and column; or rows of floats.
  Array inputs;
  /// Class indices as 64-bit integers, or scaled numbers as floats.
  Array labels;

  int64_t count() const { return inputs.rows(); }
};

enum class Part { kTrain, kTest };

struct Dataset {
  Schema schema;
  Samples train;
  Samples test;
  /// The weights of `schema.backbone`, which made these samples from images.
  NamedArrays backbone_weights;
};

/// Maps the samples, so they may be larger than memory.
Dataset read_dataset(const fs::path& folder);

void write_schema(const fs::path& folder, const Schema& schema);
void write_backbone(const fs::path& folder, const NamedArrays& weights);
void write_samples(const fs::path& folder, Part part, const Samples& samples);

/// Writes one part without holding its inputs in memory.
void write_samples(const fs::path& folder, Part part, const Array& labels, ElementType input_type,
                   Shape input_shape, const std::function<void(OutputFile&)>& write_inputs);

Array class_labels(std::vector<int64_t> indices);

}  // namespace mlbuild::trainer
