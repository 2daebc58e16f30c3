#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "os/files.h"

namespace mlbuild {

/// A listing of a folder that Python searches for modules and distributions.
class PythonFolder {
 public:
  PythonFolder(std::string path, const std::vector<FolderEntry>& entries);

  /// The entries that may decide a search, in the listing's order. `wanted` is the name of a module or a
  /// distribution, `*.pth`, `*-info` for all distributions, or `[GROUP]` for those with such entry points.
  /// Stored results hold digests of these lists, so matching another entry reruns their steps.
  Strings entries_for(const std::string& wanted) const;

 private:
  struct Entry {
    std::string name;
    std::string stem;
    bool is_metadata = false;
    std::string distribution;
  };

  std::string path_;
  std::vector<Entry> entries_;
};

}  // namespace mlbuild
