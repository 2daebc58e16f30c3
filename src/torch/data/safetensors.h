#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/array.h"
#include "step/files.h"

namespace mlbuild::trainer {

using TensorMetadata = std::map<std::string, std::string>;

struct TensorFile {
  NamedArrays arrays;
  TensorMetadata metadata;
};

/// Maps the file: no tensor is read until it is used.
TensorFile read_safetensors(const fs::path& path);

struct TensorLayout {
  std::string name;
  ElementType type;
  Shape shape;
};

/// Starts a safetensors file. The caller then writes each tensor's bytes, in the order given.
void write_safetensors_header(OutputFile& file, const std::vector<TensorLayout>& tensors,
                              const TensorMetadata& metadata = {});

void write_safetensors(OutputFile& file, const TensorFile& contents);

/// Writes weights, marked as PyTorch's for the tools that ask.
void write_weights(const fs::path& path, const NamedArrays& weights);

}  // namespace mlbuild::trainer
