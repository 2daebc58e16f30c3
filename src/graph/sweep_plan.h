#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/target.h"

namespace mlbuild {

/// One param that a sweep varies.
struct Dimension {
  enum class Type { Float, Integer, Choice };

  std::string name;
  Type type = Type::Float;
  double low = 0;
  double high = 0;
  bool logarithmic = false;
  int points = 0;  ///< How many values a grid takes from a range; 0 for the default.
  std::vector<Value> choices;
};

/// A member of a template that is a matrix.
struct Repeat {
  std::string name;                  ///< Such as "seed=1".
  std::vector<Named<Value>> params;  ///< Those in which the members differ.
};

struct SweepPlan {
  enum class Method { Tpe, Random, Grid };
  enum class Stopping { None, Halving, Median };

  /// The template. Its sources and inputs are resolved on the sweep's own Target.
  Target trial;
  std::vector<Repeat> repeats;  ///< If there are any, each trial runs them all, and `metric` names a mean.
  std::vector<Dimension> space;
  Method method = Method::Tpe;
  std::string metric;
  bool minimize = true;
  size_t max_trials = 0;
  size_t max_parallel = 1;
  Stopping early_stopping = Stopping::None;
  uint64_t seed = 0;
};

/// What runs: a sweep's template, or else the target itself.
inline const Target& step_behind(const Target* target) {
  return target->sweep ? target->sweep->trial : *target;
}

}  // namespace mlbuild
