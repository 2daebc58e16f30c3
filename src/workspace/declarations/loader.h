#pragma once

#include <vector>

#include "graph/target.h"
#include "workspace/declarations/package_set.h"

namespace mlbuild {

enum class LoadPurpose {
  Build,      ///< Patterns leave out manual targets, and every file must exist.
  KeepGoing,  ///< As Build, but a target whose files are at fault is loaded with its `fault`.
  Overview,   ///< As Build, but neither files nor a rule's required params are looked at.
  Draw,       ///< Patterns cover all, and files are not looked at.
};

/// The targets that the patterns name and all that they need. They last as long as `packages`.
/// Every fault of their declarations is thrown here, before anything runs.
Graph load_graph(const Workspace& workspace, PackageSet& packages, const std::vector<Pattern>& patterns,
                 LoadPurpose purpose);

}  // namespace mlbuild
