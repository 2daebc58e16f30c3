#pragma once

#include <optional>
#include <vector>

#include "engine/target_builder.h"

namespace mlbuild {

/// A target that another one adds to the build.
struct Child {
  Target target;
  std::vector<Named<Value>> chosen;     ///< The params that were chosen for it.
  std::unique_ptr<PendingJob> pending;  ///< Set for a share, which comes described and is not a trial.
};

/// A target that turns into more targets once its inputs are known. It holds no thread while they are built.
class Expansion {
 public:
  virtual ~Expansion() = default;

  /// Takes the reports of the last batch, in its order, and gives the next batch; none when it is done.
  virtual std::vector<Child> next(const std::vector<const TargetReport*>& finished) = 0;

  /// Told of each child as it ends, on that child's thread, with its place in the batch. It may fail the
  /// child.
  virtual void child_finished(size_t /*index*/, TargetReport& /*report*/) {}

  /// Then this sets the report's status and reasons, and gives a child's result for the target to adopt. It
  /// gives nothing if the build stopped first, a dry run met a stale child, or the report has a result.
  virtual std::optional<Result> conclude() = 0;
};

}  // namespace mlbuild
