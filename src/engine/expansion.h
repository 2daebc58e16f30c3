#pragma once

#include <optional>
#include <vector>

#include "engine/events.h"

namespace mlbuild {

/// A target that another one adds to the build.
struct Child {
  Target target;
  std::vector<Named<Value>> chosen;  ///< The params that were chosen for it.
};

/// A target that turns into more targets once its inputs are known. It holds no thread while they are built.
class Expansion {
 public:
  virtual ~Expansion() = default;

  /// Takes the reports of the last batch, in its order, and gives the next batch; none when it is done.
  virtual std::vector<Child> next(const std::vector<const TargetReport*>& finished) = 0;

  /// Then this sets the report's status and reasons, and gives the target's result. It gives nothing if the
  /// build stopped first, or a dry run met a stale child.
  virtual std::optional<Result> conclude() = 0;
};

}  // namespace mlbuild
