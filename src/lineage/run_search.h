#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/label.h"
#include "lineage/lineage.h"

namespace mlbuild {

/// Something that runs can be filtered and sorted by.
struct RunKey {
  enum class Kind { Number, Started, Seconds, Metric, Param };

  Kind kind = Kind::Number;
  std::string name;  ///< Of the metric or param.
  bool or_param =
      false;  ///< Whether a run without the metric counts with a number in its param of that name.
};

struct RunCondition {
  RunKey key;
  std::string comparison;  ///< One of = != < <= > >=.
  std::string value;       ///< JSON, or else a bare string.
};

/// Which runs to list. A run must match one of the patterns, one of the statuses, one of the experiments,
/// one of the users, and every condition; an empty list lets all pass.
struct RunSearch {
  std::vector<Pattern> patterns;
  std::vector<RunStatus> statuses;
  Strings experiments;
  Strings users;
  RunNumbers numbers;
  std::optional<int64_t> build;
  std::optional<int64_t> since_ms;
  std::vector<RunCondition> conditions;
  bool with_shares = false;  ///< If not, the shares that finished are left out.

  RunKey order;  ///< Runs without the metric or param are left out, and NaN comes last.
  bool ascending = false;
  std::optional<int64_t> limit;
};

/// "run", "started", "seconds", "metrics.NAME", "params.NAME", or a bare name, which means a run's metric if
/// it has one, and else its param. Throws a usage error for a name that no run has.
RunKey parse_run_key(Lineage& lineage, const std::string& text);

/// Such as "accuracy >= 0.9". Throws a usage error for anything else.
RunCondition parse_run_condition(Lineage& lineage, const std::string& text);

RunNumbers search_runs(Lineage& lineage, const RunSearch& search);

/// The params that are not the same in all the recent runs of a target and its members.
Strings varying_params(Lineage& lineage, const std::string& target);

}  // namespace mlbuild
