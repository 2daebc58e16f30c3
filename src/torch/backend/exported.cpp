#include <ATen/Functions.h>
#include <ATen/core/grad_mode.h>
#include <torch/version.h>

#include <cstdlib>

#include "backend/interpreter.h"
#include "backend/layers.h"
#include "backend/tensors.h"
#include "step/error.h"

namespace mlbuild::trainer {
namespace {

using Tensors = std::map<std::string, at::Tensor>;

/// A program with the tensors that it reads.
class BoundProgram {
 public:
  BoundProgram(const Program& program, const Tensors& weights, const Tensors& constants, at::Device device)
      : interpreter_(program.graph, device),
        folding_(program.folding, device),
        is_folding_(!program.folding.nodes.empty()) {
    for (const std::string& name : program.tensor_names) {
      inputs_.push_back(name.empty() ? c10::IValue()
                                     : (weights.contains(name) ? weights : constants).at(name));
    }
  }

  void forget_folded() { folded_.clear(); }

  std::vector<at::Tensor> run(const std::vector<at::Tensor>& given) {
    if (folded_.empty()) {
      folded_ = is_folding_ ? folding_.run(inputs_) : inputs_;
    }
    Values inputs = folded_;
    for (size_t next = 0; c10::IValue& input : inputs) {
      if (input.isNone()) {
        input = given.at(next++);
      }
    }
    std::vector<at::Tensor> outputs;
    for (const c10::IValue& output : interpreter_.run(std::move(inputs))) {
      outputs.push_back(output.toTensor());
    }
    return outputs;
  }

 private:
  Interpreter interpreter_;
  Interpreter folding_;
  bool is_folding_;
  Values inputs_;
  Values folded_;
};

class ExportedLayers : public Layers {
 public:
  ExportedLayers(const ExportedNetwork& network, at::Device device, std::optional<uint64_t> seed)
      : weights_(load(network.weights, device, network.is_channels_last)),
        evaluation_(network.program, weights_, load(network.constants, device, false), device) {
    if (!network.training) {
      return;
    }
    const TrainingRecipe& recipe = *network.training;
    training_.emplace(recipe.program, weights_, load(recipe.constants, device, false), device);
    if (seed) {
      at::manual_seed(*seed + recipe.seed);
      const Values drawn = Interpreter(recipe.first_weights, at::kCPU).run({});
      for (size_t index = 0; index < drawn.size(); ++index) {
        weights_.at(recipe.drawn.at(index)).copy_(drawn[index].toTensor());
      }
    }
    for (const std::string& name : recipe.trained) {
      if (const at::Tensor& parameter = weights_.at(name); !parameter.requires_grad()) {
        trained_.push_back(parameter.set_requires_grad(true));
      }
    }
  }

  at::Tensor forward(const at::Tensor& batch) override { return call({batch}).at(0); }
  std::vector<at::Tensor> call(const std::vector<at::Tensor>& inputs) override {
    return (is_training_ && training_ ? *training_ : evaluation_).run(inputs);
  }
  void set_training(bool training) override {
    is_training_ = training;
    if (training) {
      evaluation_.forget_folded();
    }
  }
  std::vector<at::Tensor> parameters() const override { return trained_; }
  Tensors state() const override { return weights_; }

 private:
  static Tensors load(const StoredTensors& stored, at::Device device, bool channels_last) {
    std::map<StoredTensor, at::Tensor> tied;
    Tensors tensors;
    for (const auto& [name, tensor] : stored) {
      at::Tensor& made = tied[tensor];
      if (!made.defined() || made.numel() == 0) {
        const Shape length{std::ssize(*tensor.storage) / element_size(tensor.type)};
        const at::Tensor place = view_as_tensor({tensor.type, length, *tensor.storage, {}})
                                     .as_strided(tensor.shape, tensor.strides, tensor.offset);
        const bool is_filter = channels_last && place.dim() == 4;
        made =
            place.clone(is_filter ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous).to(device);
      }
      tensors[name] = made;
    }
    return tensors;
  }

  Tensors weights_;
  BoundProgram evaluation_;
  std::optional<BoundProgram> training_;
  std::vector<at::Tensor> trained_;
  bool is_training_ = false;
};

}  // namespace

std::unique_ptr<Layers> make_exported_layers(const ExportedNetwork& network, at::Device device,
                                             std::optional<uint64_t> seed) {
  const std::string& version = network.program.torch_version;
  const std::pair exported(std::strtol(version.c_str(), nullptr, 10),
                           std::strtol(version.c_str() + version.find('.') + 1, nullptr, 10));
  if (exported > std::pair<long, long>(TORCH_VERSION_MAJOR, TORCH_VERSION_MINOR)) {
    throw Error(
        "the network was exported by PyTorch {}, which is newer than the trainer's libtorch {}; it needs a "
        "libtorch of 2.9 or later that is as new as the export, such as the launcher's from conda-forge",
        version, TORCH_VERSION);
  }
  return std::make_unique<ExportedLayers>(network, device, seed);
}

}  // namespace mlbuild::trainer
