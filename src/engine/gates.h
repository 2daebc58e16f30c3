#pragma once

#include <string>
#include <vector>

#include "store/store.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// The value that a step reported under this name: as a metric or, as scripts often do, as an MLflow param.
std::optional<double> reported_value(const Result& result, std::string_view name);

/// Adds the target's scraped metrics to the result's, and the logged params that its gates name. Returns a
/// warning for each pattern that gives no final value.
Strings add_scraped_metrics(const Target& target, Result& result, Store& store, const Workspace& workspace);

/// Gives a run's history every match of the target's patterns, in place of what it reported under their
/// names. The step of a match is its position, from 0.
void add_scraped_history(const Target& target, RunDetails& details, Store& store, const Workspace& workspace);

struct GateResult {
  std::string name;
  std::string text;
  std::string value;  ///< Empty if the step has no result.
  bool passes = false;
};

/// `result` is null if the step has none.
std::vector<GateResult> evaluate_gates(const Target& target, const Result* result);

/// `Means` are gates such as `mean(accuracy)`, and `Own` the others.
enum class GateScope { All, Own, Means };

/// The gates that a result misses, in words.
Strings missed_gates(const Target& target, const Result& result, GateScope scope = GateScope::All);

}  // namespace mlbuild
