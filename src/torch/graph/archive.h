#pragma once

#include <string_view>

#include "graph/program.h"

namespace mlbuild::trainer {

/// A tensor as it lies in an archive. Tied ones have the same storage and place.
struct StoredTensor {
  std::shared_ptr<const std::string> storage;
  ElementType type = ElementType::kF32;
  Shape shape;
  Shape strides;
  int64_t offset = 0;

  auto operator<=>(const StoredTensor&) const = default;
};

using StoredTensors = std::map<std::string, StoredTensor>;

/// What python_network adds to an archive.
struct TrainingRecipe {
  Program program;
  StoredTensors constants;
  std::vector<std::string> trained;  ///< The parameters that get gradients.

  /// What the constructor did with its `seed`. The outputs are the tensors that are named in `drawn`.
  Graph first_weights;
  std::vector<std::string> drawn;
  int64_t seed = 0;
};

struct ExportedNetwork {
  Program program;
  StoredTensors weights;  ///< The module's state_dict.
  StoredTensors constants;
  std::optional<TrainingRecipe> training;
  bool is_channels_last = false;  ///< Set by `optimize`.
};

/// Reads a .pt2 file of PyTorch 2.9 or later. It unpickles nothing. Any bytes are safe to give it: each
/// tensor lies within its storage, and all else is an Error.
ExportedNetwork read_archive(std::string_view bytes);

}  // namespace mlbuild::trainer
