#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "import/azure_environment.h"

namespace mlbuild::import {

/// Finds the files that registered components were made from, in the pipeline's folder and below it.
class AzureComponents {
 public:
  AzureComponents(const Project& project, Draft& draft) : project_(project), draft_(draft) {}

  /// `reference` is such as azureml:NAME@latest or azureml:NAME:VERSION. A note says what was found.
  std::optional<AzurePart> find(const Yaml& reference);

 private:
  struct File {
    std::string path;
    Yaml node;
  };

  void read_folder(const std::string& folder);
  void read_file(const std::string& path);

  const Project& project_;
  Draft& draft_;
  bool has_read_ = false;
  std::map<std::string, std::vector<File>> files_;  ///< By the component's name.
};

}  // namespace mlbuild::import
