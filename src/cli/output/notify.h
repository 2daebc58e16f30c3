#pragma once

#include <string>

#include "cli/building/build_session.h"

namespace mlbuild::cli {

/// Tells whom `[notify]` names that the build has ended. Trouble with that is a notice.
void notify(const Workspace& workspace, const BuildSummary& summary, const std::string& line, double seconds,
            BuildDisplay& display);

}  // namespace mlbuild::cli
