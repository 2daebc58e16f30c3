#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace mlbuild::trainer {

/// SGD, Adam and AdamW, as PyTorch defines them.
///
/// The parameters are moved into one buffer and their gradients into another, so that a step is a few
/// operations however many layers there are. Unlike torch::optim's, its state has one form in every libtorch.
class Optimizer {
 public:
  Optimizer(const std::vector<at::Tensor>& parameters, TrainingOptions options);

  void clear_gradients() { gradients_.zero_(); }
  void step(double learning_rate);

  NamedArrays state() const;
  void restore(const NamedArrays& state);

 private:
  void step_adam(double learning_rate);

  TrainingOptions options_;
  at::Tensor values_;
  at::Tensor gradients_;
  std::map<std::string, at::Tensor> moments_;
  int64_t steps_ = 0;
};

}  // namespace mlbuild::trainer
