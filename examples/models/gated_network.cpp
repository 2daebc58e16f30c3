#include <mlbuild/network.h>

#include <functional>
#include <numeric>

namespace {

/// One hidden layer, in which a learnt gate decides how much of each unit passes.
class GatedNetwork : public torch::nn::Module {
 public:
  explicit GatedNetwork(const mlbuild::NetworkOptions& options) {
    const auto& shape = options.input_shape;
    const int64_t inputs = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
    const int64_t width = options.hidden.at(0);
    value_ = register_module("value", torch::nn::Linear(inputs, width));
    gate_ = register_module("gate", torch::nn::Linear(inputs, width));
    head_ = register_module("head", torch::nn::Linear(width, options.outputs));
  }

  torch::Tensor forward(const torch::Tensor& batch) {
    const torch::Tensor pixels = batch.flatten(1);
    return head_(value_(pixels) * torch::sigmoid(gate_(pixels)));
  }

 private:
  torch::nn::Linear value_{nullptr};
  torch::nn::Linear gate_{nullptr};
  torch::nn::Linear head_{nullptr};
};

}  // namespace

MLBUILD_NETWORK(GatedNetwork)
