#pragma once

#include "execution/job.h"
#include "os/fs/lock.h"

namespace mlbuild {

/// Names one checkout's jobs on one executor, so that a later build can pick them up. Several versions of the
/// code may run under one key at once, so a key has numbered names, and a build locks the one that it
/// follows.
class JobNames {
 public:
  /// `executor_folder` is the executor's own in the checkout.
  explicit JobNames(const std::string& executor_folder)
      : executor_folder_(executor_folder), folder_(executor_folder + "/names") {}

  struct Claim {
    std::string text;
    FileLock lock;
  };

  /// A name that no running build follows: that of the same snapshot's job, else another's, else a new one.
  Claim claim(const Job& job) const;

  /// The name that a run had, unless a running build follows it now.
  std::optional<Claim> claim_lost(const std::string& run) const;

  void forget(const Claim& name) const { remove_tree(folder_ + "/" + name.text); }

 private:
  std::optional<Claim> try_claim(const std::string& name) const;

  std::string executor_folder_;
  std::string folder_;
};

}  // namespace mlbuild
