#pragma once

#include <string>
#include <unordered_map>

#include "os/files.h"

namespace mlbuild {

/// Tells the sources and inputs in a step's working tree from what the step wrote there. Paths are on the
/// host.
class StagedFiles {
 public:
  void add(const std::string& path, const FileStatus& status) { stamps_[path] = stamp_of(status); }

  /// Whether the file or link was staged, and has not been written since.
  bool contains(const std::string& path) const {
    const auto found = stamps_.find(path);
    return found != stamps_.end() && found->second == stamp_of(link_status_of(path));
  }

 private:
  using Stamp = std::pair<int64_t, uint64_t>;
  static Stamp stamp_of(const FileStatus& status) { return {status.modified_ns, status.size}; }

  std::unordered_map<std::string, Stamp> stamps_;
};

}  // namespace mlbuild
