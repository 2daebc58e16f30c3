#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "engine/events.h"
#include "workspace/git/git.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {

/// The part of a build's history that decides whether a run's code is in a git commit. Thread-safe.
class CommitCheck : public BuildHistory {
 public:
  explicit CommitCheck(const Workspace& workspace) : workspace_(workspace) {}

  GitState git_state(const Target& target, const Job& job) override;
  bool commit_has(const std::string& commit, const std::vector<UsedInput>& sources) override;

 private:
  const Workspace& workspace_;
  std::mutex mutex_;
  std::shared_ptr<GitSnapshot> latest_;
  double latest_expires_ = 0;
  std::map<std::string, std::shared_ptr<GitSnapshot>> clean_;  ///< By commit.
};

}  // namespace mlbuild::cli
