#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lineage/lineage.h"

namespace mlbuild {

/// One thing that two runs do not share. A side that lacks it has no value.
struct Difference {
  std::string kind;  ///< A kind of the manifest's, or "git", "host", "fact", "made" or "metric".
  std::string name;
  std::optional<std::string> before;
  std::optional<std::string> after;
  Strings files;     ///< For a folder, what changed in it.
  std::string diff;  ///< For text that the store still has.
};

struct Comparison {
  StoredRun before;
  StoredRun after;
  std::vector<Difference> differences;
};

/// Compares the two runs, then the runs that made each input in which they differ, and so on upstream.
std::vector<Comparison> compare_runs(Lineage& lineage, RunNumber before, RunNumber after,
                                     const BlobReader& read_blob);

}  // namespace mlbuild
