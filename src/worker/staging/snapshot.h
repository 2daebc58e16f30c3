#pragma once

#include "execution/job.h"
#include "os/fs/lock.h"
#include "store/store.h"
#include "worker/staging/staged_files.h"

namespace mlbuild {

/// A step's own copy of the files that it may read. Copying thousands of files for each step would be slow,
/// so the store keeps a copy for each step that runs at one time. A step borrows one, and only what differs
/// is copied into it.
class Snapshot {
 public:
  /// Moves the copy to `place`, and adds its files to `staged`.
  Snapshot(const Job& job, Store& store, std::string place, StagedFiles& staged);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;

  /// Takes out what the step added, and moves the copy back.
  ~Snapshot();

  /// Leaves the copy where it is, with what the step added.
  void abandon() { place_.clear(); }

  /// The files that it lacks, as they have changed since the build began.
  const Strings& changed() const { return changed_; }

 private:
  void remove_others(const std::string& folder) const;

  std::shared_ptr<const Tree> tree_;
  std::string place_;
  std::string home_;
  Strings changed_;
  std::optional<FileLock> lock_;
};

}  // namespace mlbuild
