#pragma once

#include "cli/command.h"
#include "cli/queue/saved_build.h"
#include "engine/engine.h"

namespace mlbuild::cli {

/// A build that is frozen, and has yet to get its number.
struct Submission {
  SavedBuild saved;
  std::vector<FrozenReads::Answer> withheld;  ///< The answers that `saved` lacks, which stay in memory.
  std::vector<Digest> blobs;                  ///< What it needs of the store.
};

/// Stores all that the graph's steps may need. The workspace's `frozen` must have seen the graph being
/// loaded. Hold the store's contents lock until gc has been told of the blobs.
Submission freeze_build(const Arguments& arguments, const Workspace& workspace, const Graph& graph,
                        Engine& engine, const BuildOptions& options);

/// The variables that a build is resumed with: its own, and of the caller's, the credentials and those of the
/// login.
Strings variables_to_resume(const SavedBuild& saved, const Variables& caller);

}  // namespace mlbuild::cli
