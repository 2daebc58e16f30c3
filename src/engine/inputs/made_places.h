#pragma once

#include "graph/target.h"

namespace mlbuild {

/// Where a target's command writes one of its outputs in the workspace, and so where a run by hand leaves it.
struct MadePlace {
  std::string path;  ///< From the root.
  Label label;
  std::string output;
  bool is_only_output = false;

  /// How a target of that package names the output; and its entry of `inputs` that puts it at its place.
  std::string label_for(const std::string& package) const;
  std::string input_for(const std::string& package) const;
};

/// An output whose place has a wildcard is taken to be at its own path.
MadePlace place_of(const Target& target, const Output& output);

/// Leaves out what the command writes through a placeholder, and all of a matrix's member.
std::vector<MadePlace> places_of(const Target& target);

}  // namespace mlbuild
