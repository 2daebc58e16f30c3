#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace mlbuild::trainer {

/// A torch::nn module or a graph, behind an interface that spares other files torch::nn's headers.
class Layers {
 public:
  virtual ~Layers() = default;

  virtual at::Tensor forward(const at::Tensor& batch) = 0;
  /// For a graph with other inputs and outputs than a batch and its logits.
  virtual std::vector<at::Tensor> call(const std::vector<at::Tensor>& inputs) {
    return {forward(inputs.at(0))};
  }
  /// Its tensors may be changed only in training mode.
  virtual void set_training(bool training) = 0;
  /// The parameters that training changes, in the order in which they were registered.
  virtual std::vector<at::Tensor> parameters() const = 0;
  /// Parameters and buffers, by PyTorch's names.
  virtual std::map<std::string, at::Tensor> state() const = 0;
};

// These draw the first weights from libtorch's CPU generator, so they are the same for every device.

std::unique_ptr<Layers> make_module_layers(const Architecture& architecture, at::Device device);

/// Without a seed, the weights are those that the network holds.
std::unique_ptr<Layers> make_exported_layers(const ExportedNetwork& network, at::Device device,
                                             std::optional<uint64_t> seed);

}  // namespace mlbuild::trainer
