#pragma once

#include <memory>

#include "engine/inputs/made_places.h"
#include "store/file_digests.h"
#include "workspace/git/git.h"
#include "workspace/workspace.h"
#include "workspace/workspace_view.h"

namespace mlbuild {

/// What the entries of a `may_read` cover. Paths are from the root.
struct ReadableFiles {
  std::shared_ptr<const Tree> tree;  ///< What a step gets a copy of.
  WorkspaceView view;                ///< The rest.
  Strings packages;                  ///< The folders with a BUILD.toml that it met, or that lie above.
  Strings tracked;                   ///< The files that git tracks. Sorted.
  std::vector<MadePlace> made;       ///< Those of these packages' targets, which the caller adds.

  static auto fields(auto& self) { return std::tie(self.tree, self.view, self.packages, self.tracked); }
};

/// Leaves out Python installations and mlbuild's own files, unless an entry names them. It enters no folder
/// that is shown lazily.
ReadableFiles scan_readable(const Workspace& workspace, const std::vector<SourcePattern>& patterns,
                            const GitIgnore& git, FileDigests& digests);

}  // namespace mlbuild
