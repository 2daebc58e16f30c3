#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "execution/job.h"
#include "workspace/git/git.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {

/// Decides whether a run's code is in a git commit. Thread-safe.
class CommitCheck {
 public:
  explicit CommitCheck(const Workspace& workspace) : workspace_(workspace) {}

  /// As BuildHistory's `git_state` and `commit_has`.
  GitState state_for(const Target& target, const Job& job);
  bool commit_has(const std::string& commit, const std::vector<UsedInput>& sources);

 private:
  const Workspace& workspace_;
  std::mutex mutex_;
  std::shared_ptr<GitSnapshot> latest_;
  double latest_expires_ = 0;
  std::map<std::string, std::shared_ptr<GitSnapshot>> clean_;  ///< By commit.
};

}  // namespace mlbuild::cli
