#include "backend/optimizer.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include <cmath>

#include "backend/tensors.h"
#include "step/error.h"

namespace mlbuild::trainer {
namespace {

constexpr double kMeanDecay = 0.9;
constexpr double kSquareDecay = 0.999;
constexpr double kEpsilon = 1e-8;

/// Rounded up so that each parameter starts on a cache line, as it would by itself.
int64_t padded_size(const at::Tensor& parameter) {
  constexpr int64_t kFloatsPerLine = 16;
  return (parameter.numel() + kFloatsPerLine - 1) / kFloatsPerLine * kFloatsPerLine;
}

}  // namespace

Optimizer::Optimizer(const std::vector<at::Tensor>& parameters, TrainingOptions options)
    : options_(std::move(options)) {
  if (parameters.empty()) {
    throw Error("the network has nothing to train; pass each layer to register_module");
  }
  const at::NoGradGuard no_gradients;
  int64_t size = 0;
  for (const at::Tensor& parameter : parameters) {
    if (parameter.scalar_type() != at::kFloat) {
      throw Error("the network has a parameter of type {}; they must all be 32-bit floats",
                  c10::toString(parameter.scalar_type()));
    }
    size += padded_size(parameter);
  }
  values_ = at::zeros({size}, parameters.front().options());
  gradients_ = at::zeros_like(values_);

  int64_t offset = 0;
  for (const at::Tensor& parameter : parameters) {
    // The clone keeps the parameter's layout and has no gaps.
    const at::Tensor dense = parameter.clone();
    parameter.set_data(values_.as_strided(dense.sizes(), dense.strides(), offset).copy_(dense));
    parameter.mutable_grad() = gradients_.as_strided(dense.sizes(), dense.strides(), offset).detach();
    offset += padded_size(parameter);
  }

  if (options_.optimizer != "sgd") {
    moments_["mean"] = at::zeros_like(values_);
    moments_["square"] = at::zeros_like(values_);
  } else if (options_.momentum > 0) {
    moments_["velocity"] = at::zeros_like(values_);
  }
}

void Optimizer::step(double learning_rate) {
  ++steps_;
  if (options_.weight_decay > 0 && options_.optimizer == "adamw") {
    values_.mul_(1 - learning_rate * options_.weight_decay);
  } else if (options_.weight_decay > 0) {
    gradients_.add_(values_, options_.weight_decay);
  }
  if (options_.optimizer != "sgd") {
    step_adam(learning_rate);
  } else if (options_.momentum > 0) {
    values_.add_(moments_.at("velocity").mul_(options_.momentum).add_(gradients_), -learning_rate);
  } else {
    values_.add_(gradients_, -learning_rate);
  }
}

void Optimizer::step_adam(double learning_rate) {
  const at::Tensor& mean = moments_.at("mean").lerp_(gradients_, 1 - kMeanDecay);
  const at::Tensor& square = moments_.at("square");
  square.mul_(kSquareDecay).addcmul_(gradients_, gradients_, 1 - kSquareDecay);

  const double mean_correction = 1 - std::pow(kMeanDecay, steps_);
  const double root_correction = std::sqrt(1 - std::pow(kSquareDecay, steps_));
  const at::Tensor divisor = square.sqrt().add_(kEpsilon * root_correction);
  values_.addcdiv_(mean, divisor, -learning_rate * root_correction / mean_correction);
}

NamedArrays Optimizer::state() const {
  NamedArrays state{{"steps", Array::of(ElementType::kI64, {}, std::vector{steps_})}};
  for (const auto& [name, moment] : moments_) {
    state[name] = copy_to_array(moment);
  }
  return state;
}

void Optimizer::restore(const NamedArrays& state) {
  steps_ = *state.at("steps").data<int64_t>();
  for (const auto& [name, moment] : moments_) {
    moment.copy_(view_as_tensor(state.at(name)));
  }
}

}  // namespace mlbuild::trainer
