#pragma once

#include <memory>

#include "graph/target.h"
#include "store/file_digests.h"
#include "workspace/git/git.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// What the entries of a `may_read` cover. Paths are from the root.
struct ReadableFiles {
  std::shared_ptr<const Tree> tree;
  Strings
      ignored;  ///< The topmost files and folders that are left out only because git ignores them. Sorted.
};

/// Leaves out what git ignores, Python installations and mlbuild's own files, unless an entry names them.
ReadableFiles scan_readable(const Workspace& workspace, const std::vector<SourcePattern>& patterns,
                            const GitIgnore& git, FileDigests& digests);

/// Without what is at or below these paths, and without folders that hold no file, which git would not keep.
Tree without_paths(const Tree& tree, const Strings& paths);

}  // namespace mlbuild
