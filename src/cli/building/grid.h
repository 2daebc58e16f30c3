#pragma once

#include <deque>

#include "cli/building/request.h"

namespace mlbuild::cli {

/// The request of a build, once for each combination of the values of `--grid`, in one graph. A target that
/// is the same in several combinations is there once.
class Grid {
 public:
  /// Throws a usage error for a faulty or too large grid, and any error of a combination's declarations.
  Grid(const Arguments& arguments, const Workspace& workspace);

  Graph graph;

 private:
  /// `values` has an override for each axis.
  void add(const Graph& combination, const std::vector<Override>& values);

  Strings axis_names_;
  std::deque<Target> targets_;
  std::map<std::string, TargetId> ids_;  ///< By title.
};

}  // namespace mlbuild::cli
