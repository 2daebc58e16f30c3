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

struct Prediction {
  const std::string* name = nullptr;  ///< The likeliest of the target's classes.
  std::vector<double> probabilities;
  double number = 0;  ///< For regression, in the label's units.
};

/// Throws, naming the sample, if an output is not finite.
Prediction prediction_from(std::span<const float> outputs, const Target& target, const std::string& sample);

/// A class has the probability exp(its logit - this).
double log_sum_exp(std::span<const float> logits);

}  // namespace mlbuild::trainer
