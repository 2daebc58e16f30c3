#pragma once

#include "engine/inputs/input_reader.h"
#include "workspace/declarations/package_set.h"

namespace mlbuild {

/// Repeats recorded reads through the readers that made them, for Validator. Thread-safe.
class ReadChecker {
 public:
  ReadChecker(const BuildContext& context, const PackageSet& packages, InputSources& inputs, Cache& cache)
      : context_(context), packages_(packages), inputs_(inputs), cache_(cache) {}

  /// Says no if a read fails, which leaves the error to an ordinary build.
  bool hold(std::span<const RecordedRead> reads) const;

  /// Does the slow work that many of these reads will share. It suits a thread that is otherwise idle.
  void prepare_for(std::span<const RecordedRead> reads) const;

 private:
  Digest read_again(const RecordedRead& read) const;
  Digest file_or_folder(const RecordedRead& read) const;

  const BuildContext& context_;
  const PackageSet& packages_;
  InputSources& inputs_;
  Cache& cache_;
  Descriptor root_ = try_open(context_.workspace.root, O_PATH);
  Descriptor outputs_ = try_open(context_.workspace.output_folder(), O_PATH);
};

/// For `--watch`: the absolute paths and globs that a read names. Nothing for a read that no edit of the
/// user's can change, or that may take a cluster's job.
std::optional<Strings> paths_of(const RecordedRead& read, const Workspace& workspace);

}  // namespace mlbuild
