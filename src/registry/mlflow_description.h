#pragma once

#include <map>
#include <string>
#include <string_view>

#include "registry/registry.h"

namespace mlbuild {

/// Where in the MLflow model the loader expects torch_train's files.
constexpr std::string_view kMlflowDataFolder = "data";

/// The files that make an MLflow model of torch_train's, by path: MLmodel, the environment and the loader.
/// `card` is the text of model.json. Throws a failure if the loader could not run that model.
std::map<std::string, std::string> describe_for_mlflow(const Registry::Found& found, std::string_view card);

}  // namespace mlbuild
