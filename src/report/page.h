#pragma once

#include <string>

#include "lineage/run_versions.h"

// The page is one HTML document, made of the files in page/.
namespace mlbuild {

struct PageRequest {
  std::string title;
  RunNumbers runs;        ///< The runs to list. Those that they came from are added, for their lineage.
  bool abridged = false;  ///< Whether older runs were left out.

  /// Takes out of a record what must not be published.
  std::function<RunRecord(RunRecord)> make_public = std::identity();

  RunVersions::ParamsRemover remove_params;
  std::string models = "[]";  ///< The registry, as JSON.
};

/// The page with its data inside. It loads nothing else.
std::string report_page(Lineage& lineage, const PageRequest& request, const BlobReader& read_blob);

/// The page without data. It asks the server that sent it.
std::string live_page();

}  // namespace mlbuild
