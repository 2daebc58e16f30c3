#pragma once

#include <map>
#include <string>

#include "store/store.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {

/// The files that `get` has written in one folder, so that a later `get` can tell them from the user's.
class CopiedFiles {
 public:
  /// `folder` is absolute, and need not exist.
  CopiedFiles(const Workspace& workspace, Store& store, const std::string& folder);

  /// Moves a run's files in from `draft`. Earlier copies are replaced, and those of the same target that this
  /// run lacks are removed. Throws before any change if something else is in the way.
  void take(const std::string& draft, const RunRecord& record);

 private:
  struct Copy {
    std::string path;  ///< In the folder.
    Content content;
    std::string target;
    std::string run;

    static auto fields(auto& self) { return std::tie(self.path, self.content, self.target, self.run); }
  };

  Content content_at(const std::string& path);
  bool is_untouched(const std::string& path);
  bool is_still_stored(const Copy& copy) const;
  void require_replaceable(const std::string& path);
  void remove_copy(const std::string& path);

  Store& store_;
  std::string folder_;
  std::string file_;
  std::map<std::string, Copy> copies_;
};

}  // namespace mlbuild::cli
