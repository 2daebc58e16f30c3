#pragma once

#include <map>
#include <string>

#include "execution/job.h"
#include "worker/staging/staged_files.h"

namespace mlbuild {

/// Gives staged files the times of `Job::times`, if it has any. Places are below the step's folder.
class RealTimes {
 public:
  explicit RealTimes(const Job& job);

  /// Whether a file is in its right order if `source` is mounted there. Only a copy can be given a time.
  bool allows_mount(const std::string& source, const std::string& place) const;

  /// The same for a folder.
  bool allows_mount(const std::string& source, const std::string& place, const Tree& tree) const;

  /// Call it once all is staged.
  void apply(const std::string& folder, StagedFiles& staged) const;

 private:
  std::map<std::string, int64_t> times_;  ///< By place.
  std::vector<int64_t> sorted_;           ///< One for each file, even if it has two places.
  bool by_ctime_ = false;
};

}  // namespace mlbuild
