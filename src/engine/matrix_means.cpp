#include "engine/matrix_means.h"

#include <set>

#include "base/statistics.h"
#include "engine/gates.h"
#include "graph/metric_names.h"

namespace mlbuild {
namespace {

Metrics means_among(const Strings& names, const std::vector<const TargetReport*>& members) {
  Metrics means;
  for (const std::string& name : names) {
    const std::optional<std::string> metric = averaged_metric(name);
    std::vector<double> values;
    for (const TargetReport* member : members) {
      if (const auto value =
              metric && member->result ? reported_value(*member->result, *metric) : std::nullopt) {
        values.push_back(*value);
      }
    }
    if (values.size() == members.size()) {
      means.push_back({name, mean_of(values)});
    }
  }
  return means;
}

}  // namespace

void add_means(const Strings& names, const std::vector<const TargetReport*>& members, Result& result) {
  for (Metric& mean : means_among(names, members)) {
    put_named(result.metrics, std::move(mean));
  }
}

MatrixGates::MatrixGates(const Graph& graph, std::span<TargetReport> reports, bool is_dry_run)
    : reports_(reports), is_dry_run_(is_dry_run) {
  for (const std::vector<TargetId>& members : graph.matrices) {
    if (has_gate_on_mean(*graph.targets[members[0]])) {
      for (const TargetId id : members) {
        matrix_of_[id] = matrices_.size();
      }
      matrices_.push_back({members});
    }
  }
}

std::vector<TargetId> MatrixGates::prerequisites(const Target& target) const {
  std::vector<TargetId> all = target.dependencies();
  std::set<size_t> gated;
  for (const TargetId id : all) {
    if (const auto found = matrix_of_.find(id); found != matrix_of_.end()) {
      gated.insert(found->second);
    }
  }
  for (const size_t index : gated) {
    all.insert(all.end(), matrices_[index].members.begin(), matrices_[index].members.end());
    sort_unique(all);
  }
  return all;
}

void MatrixGates::target_ended(TargetId id) {
  const auto found = matrix_of_.find(id);
  if (found == matrix_of_.end()) {
    return;
  }
  reports_[id].is_repeatable = false;  // Its verdict depends on other targets.
  Matrix& matrix = matrices_[found->second];
  const std::lock_guard lock(mutex_);
  if (++matrix.ended < matrix.members.size()) {
    return;
  }
  const auto members =
      transformed(matrix.members, [&](TargetId member) -> const TargetReport* { return &reports_[member]; });
  if (std::ranges::all_of(members, [](const TargetReport* member) { return member->result.has_value(); })) {
    matrix.means = means_among(names_of(reports_[id].target->expect), members);
    matrix.last = id;
    check_gates_of(matrix, reports_[id]);
  }
}

void MatrixGates::judge_other_members() {
  for (const Matrix& matrix : matrices_) {
    for (const TargetId id : matrix.members) {
      if (matrix.last && id != matrix.last) {
        check_gates_of(matrix, reports_[id]);
      }
    }
  }
}

void MatrixGates::check_gates_of(const Matrix& matrix, TargetReport& report) const {
  Result& result = report.result.value();
  for (const Metric& mean : matrix.means) {
    put_named(result.metrics, mean);
  }
  const std::string misses = join(missed_gates(*report.target, result, GateScope::Means), "; ");
  if (misses.empty()) {
    return;
  }
  if (is_dry_run_) {
    report.reasons.push_back("would fail: " + misses);
    return;
  }
  report.status = Status::Failed;
  report.usable = false;
  report.error += (report.error.empty() ? "" : "; ") + misses;
}

}  // namespace mlbuild
