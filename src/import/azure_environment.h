#pragma once

#include <map>
#include <string>

#include "import/draft.h"
#include "import/project.h"

namespace mlbuild::import {

/// A part of an Azure ML file: a mapping in place, or the file that a string names.
struct AzurePart {
  Yaml node;
  std::string folder;  ///< What its relative paths start from.
};

/// Whether `text` names something in the cloud, such as azureml:iris@latest or a URL.
bool is_azure_asset(std::string_view text);

/// The path that a scalar gives, with or without `file:`, from the package.
std::string azure_path(const Yaml& node, const std::string& folder);

/// Follows `node` if it names a file. It must not name an asset.
AzurePart azure_part(const Yaml& node, const std::string& folder, const Project& project);

/// Makes one `environment` target of each different environment.
class AzureEnvironments {
 public:
  AzureEnvironments(const Project& project, Draft& draft) : project_(project), draft_(draft) {}

  /// Returns the target's label; or, with a note, nothing for an environment that exists only in the cloud.
  std::string add(const Yaml& node, const std::string& folder, const std::string& fallback_name);

 private:
  std::string local_path(const Yaml& node, const std::string& folder);

  const Project& project_;
  Draft& draft_;
  std::map<std::string, std::string> labels_;
};

}  // namespace mlbuild::import
