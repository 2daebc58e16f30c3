#pragma once

#include "backend/backend.h"

namespace mlbuild::trainer {

/// An "mlp", "cnn" or ResNet, as torch.export would give it. Its filters are 0 until they are drawn.
ExportedNetwork built_in_network(const Architecture& architecture);

}  // namespace mlbuild::trainer
