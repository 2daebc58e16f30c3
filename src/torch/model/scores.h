#pragma once

#include <span>
#include <vector>

#include "data/array.h"
#include "data/schema.h"
#include "step/context.h"

namespace mlbuild::trainer {

struct Scores {
  /// For classes: loss, accuracy and, for two of them, auc. For a number: loss, rmse, mae and r2.
  Metrics metrics;
  /// Counts by true class, then predicted class. Empty for regression.
  std::vector<std::vector<int64_t>> confusion;
};

/// Scores a network's `outputs` for the samples whose labels are at `rows`. There must be at least one.
Scores score(const Array& outputs, const Array& labels, std::span<const int64_t> rows, const Target& target);

std::span<const float> output_row(const Array& outputs, int64_t row);

/// A class has the probability exp(its logit - this).
double log_sum_exp(std::span<const float> logits);

}  // namespace mlbuild::trainer
