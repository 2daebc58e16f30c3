#include "model/scores.h"
#include "step/error.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>

namespace mlbuild::trainer {
namespace {

/// The chance that a sample of the second class outscores one of the first; a tie counts half.
std::optional<double> area_under_roc(const Array& outputs, const int64_t* labels,
                                     std::span<const int64_t> rows) {
  struct Tally {
    double negatives = 0;
    double positives = 0;
  };
  std::map<double, Tally> by_score;
  for (int64_t index = 0; index < outputs.rows(); ++index) {
    const auto logits = output_row(outputs, index);
    Tally& tally = by_score[static_cast<double>(logits[1]) - logits[0]];
    (labels[rows[index]] == 1 ? tally.positives : tally.negatives) += 1;
  }
  Tally below;
  double wins = 0;
  for (const auto& [value, tally] : by_score) {
    wins += tally.positives * (below.negatives + tally.negatives / 2);
    below.negatives += tally.negatives;
    below.positives += tally.positives;
  }
  if (below.negatives == 0 || below.positives == 0) {
    return std::nullopt;
  }
  return wins / (below.negatives * below.positives);
}

Scores score_classes(const Array& outputs, const int64_t* labels, std::span<const int64_t> rows,
                     size_t classes) {
  Scores scores;
  scores.confusion.assign(classes, std::vector<int64_t>(classes));
  double loss = 0;
  double correct = 0;
  for (int64_t index = 0; index < outputs.rows(); ++index) {
    const auto logits = output_row(outputs, index);
    const int64_t label = labels[rows[index]];
    const int64_t predicted = std::ranges::max_element(logits) - logits.begin();
    loss += log_sum_exp(logits) - logits[label];
    correct += predicted == label ? 1 : 0;
    ++scores.confusion[label][predicted];
  }
  const auto count = static_cast<double>(rows.size());
  scores.metrics = {{"loss", loss / count}, {"accuracy", correct / count}};
  if (classes == 2 && std::isfinite(loss)) {
    if (const auto area = area_under_roc(outputs, labels, rows)) {
      scores.metrics.emplace_back("auc", *area);
    }
  }
  return scores;
}

Scores score_numbers(const float* predicted, const float* labels, std::span<const int64_t> rows,
                     double scale) {
  const auto count = static_cast<double>(rows.size());
  double mean = 0;
  for (const int64_t row : rows) {
    mean += labels[row] / count;
  }
  double squared_error = 0;
  double absolute_error = 0;
  double variance = 0;
  for (size_t index = 0; index < rows.size(); ++index) {
    const double label = labels[rows[index]];
    const double error = predicted[index] - label;
    squared_error += error * error / count;
    absolute_error += std::abs(error) / count;
    variance += (label - mean) * (label - mean) / count;
  }
  Scores scores;
  scores.metrics = {
      {"loss", squared_error}, {"rmse", std::sqrt(squared_error) * scale}, {"mae", absolute_error * scale}};
  if (variance > std::numeric_limits<double>::epsilon()) {
    scores.metrics.emplace_back("r2", 1 - squared_error / variance);
  }
  return scores;
}

}  // namespace

Prediction prediction_from(std::span<const float> outputs, const Target& target, const std::string& sample) {
  if (!std::ranges::all_of(outputs, [](float value) { return std::isfinite(value); })) {
    throw Error("sample {}: the model's output is NaN or infinite", sample);
  }
  Prediction prediction;
  if (target.is_regression()) {
    prediction.number = outputs.front() * target.scale + target.mean;
    return prediction;
  }
  prediction.name = &target.classes[std::ranges::max_element(outputs) - outputs.begin()];
  const double total = log_sum_exp(outputs);
  for (const float logit : outputs) {
    prediction.probabilities.push_back(std::exp(logit - total));
  }
  return prediction;
}

Scores score(const Array& outputs, const Array& labels, std::span<const int64_t> rows, const Target& target) {
  if (target.is_regression()) {
    return score_numbers(outputs.data<float>(), labels.data<float>(), rows, target.scale);
  }
  return score_classes(outputs, labels.data<int64_t>(), rows, target.classes.size());
}

std::span<const float> output_row(const Array& outputs, int64_t row) {
  const int64_t width = outputs.shape[1];
  return {outputs.data<float>() + row * width, static_cast<size_t>(width)};
}

double log_sum_exp(std::span<const float> logits) {
  const float largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) {
    sum += std::exp(logit - largest);
  }
  return largest + std::log(sum);
}

}  // namespace mlbuild::trainer
