#include <mlbuild/network.h>

/// Counts its batches on the CPU, which a CUDA graph would not repeat.
struct Net : torch::nn::Module {
  explicit Net(const mlbuild::NetworkOptions& options)
      : layer(register_module("layer", torch::nn::Linear(28 * 28, options.outputs))),
        batches(register_buffer("batches", torch::zeros({1}))) {}

  torch::Tensor forward(const torch::Tensor& batch) {
    count += is_training() ? 1 : 0;
    batches.fill_(count);
    return layer(batch.flatten(1));
  }

  torch::nn::Linear layer;
  torch::Tensor batches;
  int count = 0;
};

MLBUILD_NETWORK(Net)
