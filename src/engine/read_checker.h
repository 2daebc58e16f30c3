#pragma once

#include "engine/input_reader.h"
#include "executors/executor_set.h"
#include "workspace/declarations/package_set.h"

namespace mlbuild {

/// Repeats recorded reads through the readers that made them, for Validator. Thread-safe.
class ReadChecker {
 public:
  ReadChecker(const BuildContext& context, const PackageSet& packages, InputSources& inputs, Cache& cache,
              ExecutorSet& executors);
  ReadChecker(const ReadChecker&) = delete;
  ReadChecker& operator=(const ReadChecker&) = delete;

  /// Says no if a read fails, which leaves the error to an ordinary build.
  bool hold(std::span<const RecordedRead> reads) const;

 private:
  Digest read_again(const RecordedRead& read) const;
  Digest file_or_folder(const RecordedRead& read) const;

  const BuildContext& context_;
  const PackageSet& packages_;
  InputSources& inputs_;
  Cache& cache_;
  ExecutorSet& executors_;
  Descriptor root_;
  Descriptor outputs_;
  std::function<Digest(const RecordedRead&)> read_again_;
};

/// The absolute paths and globs whose change could change a read's answer, as far as the read names them.
Strings paths_of(const RecordedRead& read, const Workspace& workspace);

}  // namespace mlbuild
