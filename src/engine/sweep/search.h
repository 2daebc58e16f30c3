#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graph/sweep_plan.h"

namespace mlbuild {

/// A place in a sweep's space: for each dimension, a number from 0 to 1.
using Point = std::vector<double>;

/// Chooses a sweep's trials. Its choices depend only on the plan's seed and on what it is given.
class Search {
 public:
  explicit Search(const SweepPlan& plan) : plan_(plan) {}

  /// A point whose params it has not proposed before; nothing if none is left.
  /// `ranked` holds the finished trials, best first.
  std::optional<Point> propose(const std::vector<Point>& ranked);

  std::vector<Named<Value>> params_at(const Point& point) const;

 private:
  std::optional<Point> next_on_grid();
  bool is_new(const Point& point);

  const SweepPlan& plan_;
  std::set<std::string> proposed_;
  uint64_t grid_position_ = 0;
};

}  // namespace mlbuild
