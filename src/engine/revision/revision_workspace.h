#pragma once

#include <string>

#include "os/fs/scratch_folder.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// A workspace as it would be with another commit checked out, for a dry run. Its files are in a scratch
/// folder: the commit's own, and stand-ins for what git ignores today and for untracked data. Its store, its
/// shared cache, its executors and its view of the host are today's.
class RevisionWorkspace {
 public:
  /// Throws if the commit cannot be read, or has no such workspace.
  RevisionWorkspace(const Workspace& today, const std::string& work_tree, const std::string& commit);

  const Workspace& get() const { return workspace_; }

  /// A message with the paths that the files would have in a checkout.
  std::string without_scratch(const std::string& message) const;

 private:
  ScratchFolder scratch_;
  Workspace workspace_;
};

}  // namespace mlbuild
