#pragma once

#include <string>
#include <unordered_map>

#include "os/files.h"

namespace mlbuild {

/// Tells the sources and inputs in a step's working tree from what the step wrote there. Paths are on the
/// host.
class StagedFiles {
 public:
  void add(const std::string& path, const FileStatus& status) { modified_ns_[path] = status.modified_ns; }

  /// Whether the file or link was staged, and has not been written since.
  bool contains(const std::string& path) const {
    const auto found = modified_ns_.find(path);
    return found != modified_ns_.end() && found->second == link_status_of(path).modified_ns;
  }

 private:
  std::unordered_map<std::string, int64_t> modified_ns_;
};

}  // namespace mlbuild
