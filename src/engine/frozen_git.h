#pragma once

#include "action/run_record.h"
#include "graph/target.h"

namespace mlbuild {

/// Writes in the new folder `copies` the files from which git tells the commit, the branch and what is
/// staged. Gives each by the path that it stands for. `state` is that of the repository around `folder`.
std::vector<Named<std::string>> freeze_git_files(const std::string& folder, const GitState& state,
                                                 const std::string& copies);

}  // namespace mlbuild
