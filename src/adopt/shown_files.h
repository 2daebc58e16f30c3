#pragma once

#include <map>
#include <set>

#include "execution/job.h"
#include "store/store.h"

namespace mlbuild::adopt {

/// What a job with `may_read` finds in its view of the workspace when it starts. Paths are from the root.
class ShownFiles {
 public:
  enum class Origin : uint8_t {
    None,
    Workspace,
    Lazy,  ///< Its content has no digest.
    Target,
  };

  struct Entry {
    Origin origin = Origin::None;
    Content content;

    bool exists() const { return origin != Origin::None; }
  };

  ShownFiles(const Job& job, Store& store);

  Entry find(const std::string& path) const;

  /// Sorted.
  Strings names_in(const std::string& folder) const;

 private:
  void add(const std::string& path, Entry entry);

  std::string root_;
  std::map<std::string, Entry, std::less<>> entries_;
  const WorkspaceView& view_;
};

}  // namespace mlbuild::adopt
