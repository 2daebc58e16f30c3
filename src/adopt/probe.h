#pragma once

#include "adopt/request.h"
#include "engine/engine.h"

namespace mlbuild::adopt {

/// The place of an output of one of the other targets.
struct BuiltPlace : MadePlace {
  TargetId producer = 0;
  bool is_built = false;  ///< If not, the discovery run sees what the workspace has there.
};

/// No two overlap: of two targets that write one place, the later in the file has it. `reports` are of a
/// dry run. Those of `package` come first.
std::vector<BuiltPlace> made_places(const std::string& package,
                                    const std::vector<const TargetReport*>& reports);

/// Whether a path is, or lies in, what a tool leaves behind and no command means to make.
bool is_clutter(std::string_view path);

/// The target to discovery run: it may read all of the workspace, and has the network.
Target probe_for(const Request& request, const std::vector<BuiltPlace>& places, const Variables& variables);

}  // namespace mlbuild::adopt
