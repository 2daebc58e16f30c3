#pragma once

#include "worker/staging/staging.h"

namespace mlbuild {

/// Notices a write to the user's files that a step reads in place, even one that is undone with its mtime. A
/// change of ctime alone, as by a new hard link, is none.
class InputWatch {
 public:
  /// Make it before the step starts.
  InputWatch(const Staged& staged, FileDigests& digests);

  /// Readable after a write, for poll; -1 if nothing is watched.
  int descriptor() const { return events_.get(); }

  /// While the step runs: the path of an input that is known to have been written to; empty for none.
  const std::string& look();

  /// Looks at every file once the step has ended. Gives one that was written to, if any.
  const std::string& finish();

 private:
  void watch(const std::string& path);
  void compare();

  const Staged& staged_;
  FileDigests& digests_;
  Descriptor events_;
  std::unordered_map<int, std::string> watched_;
  bool watches_all_ = true;
  bool has_other_writers_ = false;
  double next_comparison_ = 0;  ///< On the steady clock; 0 for never.
  std::string changed_;
};

}  // namespace mlbuild
