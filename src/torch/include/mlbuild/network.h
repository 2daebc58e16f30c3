#pragma once

#include <torch/nn.h>

#include <cstdint>
#include <vector>

namespace mlbuild {

struct NetworkOptions {
  std::vector<int64_t> input_shape;  // Of one sample: {channels, height, width}, or {features}.
  int64_t outputs;                   // One logit for each class, or 1 for regression.
  std::vector<int64_t> hidden;       // torch_train's params of these names, to use or to ignore.
  double dropout;
};

}  // namespace mlbuild

/// Names the network: a torch::nn::Module that is constructed from NetworkOptions and has
/// `torch::Tensor forward(torch::Tensor batch)`.
#define MLBUILD_NETWORK(Type)                                                                               \
  extern "C" [[gnu::visibility("default")]] void mlbuild_network_v1(const mlbuild::NetworkOptions& options, \
                                                                    torch::nn::AnyModule& result) {         \
    result = torch::nn::AnyModule(std::make_shared<Type>(options));                                         \
  }
