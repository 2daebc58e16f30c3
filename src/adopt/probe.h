#pragma once

#include "adopt/request.h"
#include "engine/engine.h"

namespace mlbuild::adopt {

/// An output of one of the package's other targets, at the place where that target writes it.
struct MadePlace {
  std::string path;  ///< From the root.
  Label label;
  TargetId producer = 0;
  std::string output;
  bool is_only_output = false;
  bool is_built = false;  ///< If not, the discovery run sees what the workspace has there.
};

/// No two overlap: of two targets that write one place, the later in the file has it. `reports` are of a
/// dry run of the package.
std::vector<MadePlace> made_places(const std::string& package,
                                   const std::vector<const TargetReport*>& reports);

/// What git ignores and its empty folders, less the leftovers of tools that no command means to read.
Strings ignored_paths(const Workspace& workspace, FileDigests& digests);

/// Whether a path is such a leftover, or lies in one.
bool is_clutter(std::string_view path);

/// The target to discovery run: it may read all of the workspace, and has the network.
Target probe_for(const Request& request, const std::vector<MadePlace>& places, const Variables& variables);

}  // namespace mlbuild::adopt
