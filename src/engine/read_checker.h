#pragma once

#include "cache/cache.h"
#include "engine/action_factory.h"
#include "executors/executor_set.h"
#include "workspace/declarations/package_set.h"

namespace mlbuild {

/// What describing a target and finding its hit asked of the world. Whatever else comes to decide a hit must
/// be added here.
RecordedReads reads_of_hit(const Target& target, const Job& job, const Executor& executor,
                           const Lookup& lookup, const Workspace& workspace);

/// That a result's files are in mlbuild-out or, if it was not placed, that the target has no folder there.
RecordedReads reads_of_outputs(const Label& label, const Result& result, bool is_placed);

/// Asks recorded reads again, through the code that first answered them. Thread-safe.
class ReadChecker {
 public:
  ReadChecker(const Workspace& workspace, const PackageSet& packages, FileDigests& digests,
              ActionFactory& actions, Cache& cache, ExecutorSet& executors);

  /// Says no if it cannot be asked, which leaves the error to an ordinary build.
  bool holds(const RecordedRead& read) const;

 private:
  Digest answer(const RecordedRead& read) const;
  Digest file_or_folder(const RecordedRead& read) const;
  Digest context(const std::string& subject) const;
  bool host_holds(const std::string& subject) const;

  const Workspace& workspace_;
  const PackageSet& packages_;
  FileDigests& digests_;
  ActionFactory& actions_;
  Cache& cache_;
  ExecutorSet& executors_;
  Descriptor root_;
  Descriptor outputs_;
};

}  // namespace mlbuild
