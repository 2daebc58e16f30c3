#pragma once

#include "backend/backend.h"
#include "data/schema.h"
#include "step/files.h"

namespace mlbuild::trainer {

/// A trained model. Its folder holds model.json, model.safetensors and, for the user's own network,
/// module.so or module.pt2.
struct Model {
  Schema schema;
  Architecture architecture;
  NamedArrays weights;
  /// The weights of `schema.backbone`.
  NamedArrays backbone_weights;
};

Model read_model(const fs::path& folder);
void write_model(const fs::path& folder, const Model& model);

}  // namespace mlbuild::trainer
