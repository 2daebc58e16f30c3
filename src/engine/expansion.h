#pragma once

#include <vector>

#include "engine/target_builder.h"

namespace mlbuild {

/// A target that another one adds to the build.
struct Child {
  Target target;
  std::vector<Named<Value>> chosen;     ///< The params that were chosen for it.
  std::unique_ptr<PendingJob> pending;  ///< Set for a share, which comes described and is not a trial.
  std::shared_ptr<const MedianRule> stop_rule = nullptr;
};

/// A target that turns into more targets once its inputs are known. It holds no thread while they are built.
class Expansion {
 public:
  virtual ~Expansion() = default;

  /// Takes the reports of the last batch, in its order, and gives the next batch. When it gives none, it has
  /// filled the target's report.
  virtual std::vector<Child> next(const std::vector<const TargetReport*>& finished) = 0;

  /// Told of each child as it ends, on that child's thread, with its place in the batch. It may fail the
  /// child.
  virtual void child_finished(size_t /*index*/, TargetReport& /*report*/) {}
};

/// The trials of a sweep. Its result is the best one's.
std::unique_ptr<Expansion> expand_sweep(TargetBuilder& builder, const Task& task);

/// If the sweep's template is a matrix, builds all its members for each trial of `search`, which is then
/// told of one report with their means. Otherwise it returns `search`.
std::unique_ptr<Expansion> repeat_trials(std::unique_ptr<Expansion> search, const Target& sweep);

/// The shares of a target with `each`, whose whole job has no result. Its own result is their union, and is
/// cached too, so that a build with nothing to do looks at no share.
std::unique_ptr<Expansion> expand_each(TargetBuilder& builder, const Task& task,
                                       std::unique_ptr<PendingJob> whole);

}  // namespace mlbuild
