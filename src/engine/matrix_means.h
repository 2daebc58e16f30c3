#pragma once

#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "engine/events.h"

namespace mlbuild {

/// Gives `result` the mean of each metric that `names` name as `mean(METRIC)`, if all members have it.
void add_means(const Strings& names, const std::vector<const TargetReport*>& members, Result& result);

/// Judges gates such as `mean(accuracy)`, which are about all the members of a matrix.
class MatrixGates {
 public:
  /// `reports` are those of the graph's targets.
  MatrixGates(const Graph& graph, std::span<TargetReport> reports, bool is_dry_run);

  /// What a target has to wait for: its dependencies, and the other members of those with such gates.
  std::vector<TargetId> prerequisites(const Target& target) const;

  /// If the target is the last of its matrix to end, it gets the means, and fails if they miss a gate.
  /// Thread-safe.
  void target_ended(TargetId id);

  /// Does the same for the other members. Call it when nothing else uses the reports.
  void judge_other_members();

 private:
  struct Matrix {
    std::vector<TargetId> members;
    size_t ended = 0;
    std::optional<TargetId> last;  ///< To end, if all have a result.
    Metrics means;
  };

  void check_gates_of(const Matrix& matrix, TargetReport& report) const;

  std::span<TargetReport> reports_;
  bool is_dry_run_;
  std::vector<Matrix> matrices_;
  std::map<TargetId, size_t> matrix_of_;
  std::mutex mutex_;
};

}  // namespace mlbuild
