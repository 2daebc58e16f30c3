#pragma once

#include <string>

#include "lineage/run_versions.h"

namespace mlbuild {

struct PageRequest {
  std::string title;
  RunNumbers runs;        ///< The runs to list. Those that they came from are added, for their lineage.
  bool abridged = false;  ///< Whether older runs were left out.

  /// Takes out of a record what must not be published.
  std::function<RunRecord(RunRecord)> make_public = std::identity();

  RunContrasts contrasts;  ///< Of the listed runs.
};

/// One HTML document that loads nothing else. The files in page/ draw it from the data within it.
std::string report_page(Lineage& lineage, const PageRequest& request, const BlobReader& read_blob);

}  // namespace mlbuild
