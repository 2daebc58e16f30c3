#pragma once

#include <string>

#include "registry/registry.h"

namespace mlbuild {

/// Writes a version as an MLflow model that runs without mlbuild: torch_train's model with a loader, or the
/// MLflow model that the version holds, unchanged. Throws a failure for any other version, and if something
/// is at `folder`, an absolute path. The folder appears whole or not at all.
void export_to_mlflow(Registry& registry, const Registry::Found& found, Store& store,
                      const std::string& folder);

}  // namespace mlbuild
