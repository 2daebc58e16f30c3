#pragma once

#include <optional>
#include <vector>

#include "data/schema.h"
#include "data/split.h"
#include "table/table.h"

namespace mlbuild::trainer {

struct EncodingOptions {
  /// Columns that the network must not see, the label among them.
  std::vector<size_t> excluded;
  /// Columns that are categories whatever they look like.
  std::vector<size_t> categorical;
  size_t max_categories = 0;
  /// Columns that are numbers whatever they look like.
  std::vector<size_t> numeric;
  std::string column_order;
};

struct Scaling {
  double mean = 0;
  /// The standard deviation, or 0 if the values are all alike.
  double deviation = 0;
  size_t count = 0;
};

/// Measures the values that `rows` have.
Scaling measure(const std::vector<std::optional<double>>& values, const Rows& rows);

/// Learns scaling and categories from `training_rows` only. Columns that tell those rows nothing are ignored.
Preprocessing fit_encoding(const Table& table, const Rows& training_rows, const EncodingOptions& options);

/// How to read rows for a model with that preprocessing.
Dialect prediction_dialect(const Params& params, const Preprocessing& preprocessing);

/// The network's inputs for `rows`. The table's columns may be in any order, but must all be known.
Array encode_rows(const Table& table, const Rows& rows, const Preprocessing& preprocessing);

}  // namespace mlbuild::trainer
