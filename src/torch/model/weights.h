#pragma once

#include <string_view>

#include "backend/backend.h"
#include "step/files.h"

namespace mlbuild::trainer {

/// Sets every tensor of the network from `weights`. Errors start with `place`.
void assign_all(Network& network, const NamedArrays& weights, std::string_view place);

/// Starts a network from a safetensors file, or from a model's folder. The last layer of a built-in
/// network keeps its fresh weights if the file has none for it, or has them for other classes.
void load_pretrained(Network& network, const fs::path& path);

}  // namespace mlbuild::trainer
