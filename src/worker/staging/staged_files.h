#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "sandbox/sandbox_spec.h"

namespace mlbuild {

/// Says whether a file or link is one that the step was given, as it was given.
using StagedTest = std::function<bool(const std::string& path, const FileStatus& status)>;

/// Tells the sources and inputs in a step's folder from what the step wrote there. Paths are on the
/// host.
class StagedFiles {
 public:
  void add(const std::string& path, const FileStatus& status) { stamps_[path] = stamp_of(status); }

  /// Whether the file or link was staged, and has not been written since.
  bool contains(const std::string& path) const { return test()(path, link_status_of(path)); }

  /// `contains` as a function, for a caller that has the status.
  StagedTest test() const {
    return [this](const std::string& path, const FileStatus& status) {
      const auto found = stamps_.find(path);
      return is_placeholder(status) || (found != stamps_.end() && found->second == stamp_of(status));
    };
  }

 private:
  using Stamp = std::pair<int64_t, uint64_t>;
  static Stamp stamp_of(const FileStatus& status) { return {status.modified_ns, status.size}; }

  std::unordered_map<std::string, Stamp> stamps_;
};

}  // namespace mlbuild
