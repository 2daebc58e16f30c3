#include "backend/architectures.h"

#include <dlfcn.h>
#include <mlbuild/network.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

namespace nn = torch::nn;
using torch::Tensor;

nn::Conv2d convolution(int64_t inputs, int64_t outputs, int64_t size, int64_t stride = 1) {
  return nn::Conv2d(nn::Conv2dOptions(inputs, outputs, size).stride(stride).padding(size / 2).bias(false));
}

/// Gives each pixel's channels neighbouring addresses, the layout in which convolutions are fastest.
Tensor channels_last(const Tensor& images) {
  return images.contiguous(at::MemoryFormat::ChannelsLast);
}

/// Linear layers fc1, fc2 and so on, with ReLU and dropout between them.
class Mlp : public nn::Module {
 public:
  explicit Mlp(const Architecture& architecture)
      : Mlp(architecture, element_count(architecture.input_shape)) {}

  Tensor forward(const Tensor& batch) {
    Tensor values = batch.flatten(1);
    for (size_t index = 0; index + 1 < layers_.size(); ++index) {
      values = drop(torch::relu(layers_[index](values)));
    }
    return layers_.back()(values);
  }

 protected:
  Mlp(const Architecture& architecture, int64_t inputs) : dropout_(architecture.dropout) {
    std::vector<int64_t> widths = architecture.hidden;
    widths.push_back(architecture.outputs);
    for (const int64_t width : widths) {
      layers_.emplace_back(
          register_module(fmt::format("fc{}", layers_.size() + 1), nn::Linear(inputs, width)));
      inputs = width;
    }
  }

  Tensor drop(const Tensor& values) const { return torch::dropout(values, dropout_, is_training()); }

 private:
  std::vector<nn::Linear> layers_;
  double dropout_;
};

/// Blocks of a 3x3 convolution, batch norm, 2x2 max pooling and ReLU, in front of an MLP.
class Cnn : public Mlp {
 public:
  explicit Cnn(const Architecture& architecture) : Mlp(architecture, feature_count(architecture)) {
    int64_t inputs = architecture.input_shape[0];
    for (const int64_t outputs : architecture.channels) {
      const size_t number = norms_.size() + 1;
      convolutions_.emplace_back(
          register_module(fmt::format("conv{}", number), convolution(inputs, outputs, 3)));
      norms_.emplace_back(register_module(fmt::format("bn{}", number), nn::BatchNorm2d(outputs)));
      inputs = outputs;
    }
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): torch::nn finds forward by static type.
  Tensor forward(const Tensor& batch) {
    Tensor values = channels_last(batch);
    for (size_t index = 0; index < norms_.size(); ++index) {
      values = torch::relu(torch::max_pool2d(norms_[index](convolutions_[index](values)), 2));
    }
    return Mlp::forward(drop(values.flatten(1)));
  }

 private:
  static int64_t feature_count(const Architecture& architecture) {
    Shape shape = architecture.input_shape;
    for (const int64_t channels : architecture.channels) {
      shape = {channels, shape[1] / 2, shape[2] / 2};
    }
    if (element_count(shape) == 0) {
      throw Error("param channels: {} blocks, each halving the image, leave nothing of {}x{} pixels",
                  architecture.channels.size(), architecture.input_shape[1], architecture.input_shape[2]);
    }
    return element_count(shape);
  }

  std::vector<nn::Conv2d> convolutions_;
  std::vector<nn::BatchNorm2d> norms_;
};

/// ResNet's basic or bottleneck block, with the stride on the first 3x3 convolution.
class ResidualBlock : public nn::Module {
 public:
  ResidualBlock(int64_t inputs, int64_t width, int64_t stride, bool bottleneck)
      : outputs_(bottleneck ? 4 * width : width) {
    if (bottleneck) {
      add(convolution(inputs, width, 1));
      add(convolution(width, width, 3, stride));
      add(convolution(width, outputs_, 1));
    } else {
      add(convolution(inputs, width, 3, stride));
      add(convolution(width, width, 3));
    }
    if (stride != 1 || inputs != outputs_) {
      const nn::Sequential shortcut(convolution(inputs, outputs_, 1, stride), nn::BatchNorm2d(outputs_));
      downsample_ = register_module("downsample", shortcut);
    }
  }

  Tensor forward(const Tensor& input) {
    Tensor values = norms_[0](convolutions_[0](input));
    for (size_t index = 1; index < norms_.size(); ++index) {
      values = norms_[index](convolutions_[index](values.relu_()));
    }
    return (values + (downsample_ ? downsample_->forward(input) : input)).relu_();
  }

  int64_t outputs() const { return outputs_; }

 private:
  void add(const nn::Conv2d& layer) {
    const size_t number = norms_.size() + 1;
    const nn::BatchNorm2d norm(layer->options.out_channels());
    convolutions_.emplace_back(register_module(fmt::format("conv{}", number), layer));
    norms_.emplace_back(register_module(fmt::format("bn{}", number), norm));
  }

  int64_t outputs_;
  std::vector<nn::Conv2d> convolutions_;
  std::vector<nn::BatchNorm2d> norms_;
  nn::Sequential downsample_{nullptr};
};

/// ResNet-18 or ResNet-50, with the tensor names that torchvision and timm share.
class ResNet : public nn::Module {
 public:
  explicit ResNet(const Architecture& architecture)
      : stem_(register_module("conv1", convolution(3, kStemWidth, 7, 2))),
        stem_norm_(register_module("bn1", nn::BatchNorm2d(kStemWidth))),
        dropout_(architecture.dropout) {
    const bool bottleneck = architecture.model == "resnet50";
    const auto depths = bottleneck ? std::array{3, 4, 6, 3} : std::array{2, 2, 2, 2};
    int64_t inputs = kStemWidth;
    for (size_t stage = 0; stage < depths.size(); ++stage) {
      nn::Sequential blocks;
      for (int index = 0; index < depths[stage]; ++index) {
        const int64_t stride = stage > 0 && index == 0 ? 2 : 1;
        const auto block = std::make_shared<ResidualBlock>(inputs, kStemWidth << stage, stride, bottleneck);
        inputs = block->outputs();
        blocks->push_back(block);
      }
      stages_.emplace_back(register_module(fmt::format("layer{}", stage + 1), blocks));
    }
    if (architecture.outputs > 0) {
      head_ = register_module("fc", nn::Linear(inputs, architecture.outputs));
    }
  }

  Tensor forward(const Tensor& batch) {
    if (!mean_.defined()) {
      mean_ = channel_constants(kResNetMean, batch.device());
      deviation_ = channel_constants(kResNetDeviation, batch.device());
    }
    // Broadcasting also turns a grey image into three channels.
    Tensor values = stem_norm_(stem_(channels_last((batch - mean_) / deviation_)));
    values = torch::max_pool2d(values.relu_(), 3, 2, 1);
    for (nn::Sequential& stage : stages_) {
      values = stage->forward(values);
    }
    // Adaptive pooling would do, but has no deterministic gradient on CUDA.
    values = values.mean({2, 3});
    return head_ ? head_(torch::dropout(values, dropout_, is_training())) : values;
  }

 private:
  static constexpr int64_t kStemWidth = 64;

  static Tensor channel_constants(const std::array<double, 3>& values, at::Device device) {
    return at::tensor(at::ArrayRef<double>(values), at::kDouble).to(device, at::kFloat).view({1, 3, 1, 1});
  }

  nn::Conv2d stem_;
  nn::BatchNorm2d stem_norm_;
  double dropout_;
  std::vector<nn::Sequential> stages_;
  nn::Linear head_{nullptr};
  Tensor mean_;
  Tensor deviation_;
};

/// Throws unless the path is a shared library, as torch_module makes. The error says what it is instead.
void require_compiled_module(const std::filesystem::path& path) {
  std::array<char, 4> bytes{};
  std::ifstream(path, std::ios::binary).read(bytes.data(), bytes.size());
  const std::string_view start(bytes.data(), bytes.size());
  if (start == "\177ELF") {
    return;
  }
  const auto refuse = [&](std::string_view kind, std::string_view advice) {
    return Error(
        "the module {} is {}, and the trainer takes only what python_network or torch_module made; {}",
        path.filename().string(), kind, advice);
  };
  constexpr std::string_view kUsePython =
      "list the network's Python file in the srcs of a python_network target, and give that target's label";
  const std::filesystem::path extension = path.extension();
  if (!std::filesystem::exists(path)) {
    throw Error("the module {} is missing", path.filename().string());
  }
  if (extension == ".py" || extension == ".ipynb") {
    throw refuse("Python", kUsePython);
  }
  // TorchScript and torch.save write a zip archive; the latter's older format is a pickle.
  if (start == "PK\3\4" || start.starts_with("\x80\x02")) {
    throw refuse("TorchScript or another file that PyTorch saved", kUsePython);
  }
  if (extension == ".safetensors" || std::filesystem::exists(path / "model.safetensors")) {
    throw refuse("a set of weights", "give it as the input weights");
  }
  throw refuse(std::filesystem::is_directory(path) ? "a folder" : "not compiled",
               "list the sources in the srcs of a torch_module target, and give that target's label");
}

nn::AnyModule load_user_network(const Architecture& architecture) {
  require_compiled_module(architecture.module_path);
  // The library is never closed: the network's code lives in it.
  void* library = ::dlopen(architecture.module_path.c_str(), RTLD_NOW);
  if (library == nullptr) {
    throw Error("cannot load the network; it must come from torch_module, with this libtorch: {}",
                ::dlerror());
  }
  using Factory = void (*)(const NetworkOptions&, nn::AnyModule&);
  const auto factory = reinterpret_cast<Factory>(::dlsym(library, "mlbuild_network_v1"));
  if (factory == nullptr) {
    throw Error("the module names no network; add MLBUILD_NETWORK(YourClass) to one of its sources");
  }
  nn::AnyModule network;
  factory({architecture.input_shape, architecture.outputs, architecture.hidden, architecture.dropout},
          network);
  return network;
}

class ModuleLayers : public Layers {
 public:
  ModuleLayers(const Architecture& architecture, at::Device device) {
    if (architecture.model == "mlp") {
      module_ = nn::AnyModule(std::make_shared<Mlp>(architecture));
    } else if (architecture.model == "cnn") {
      module_ = nn::AnyModule(std::make_shared<Cnn>(architecture));
    } else if (architecture.model == "resnet18" || architecture.model == "resnet50") {
      module_ = nn::AnyModule(std::make_shared<ResNet>(architecture));
    } else if (architecture.model == "module") {
      module_ = load_user_network(architecture);
    } else {
      throw Error("there is no model \"{}\"; choose mlp, cnn, resnet18 or resnet50", architecture.model);
    }
    module_.ptr()->to(device);

    // A user's network may call view(), which needs the usual layout.
    if (architecture.model != "module") {
      for (const Tensor& parameter : module_.ptr()->parameters()) {
        if (parameter.dim() == 4) {
          parameter.set_data(parameter.detach().clone(at::MemoryFormat::ChannelsLast));
        }
      }
    }
  }

  Tensor forward(const Tensor& batch) override { return module_.forward(Tensor(batch)); }

  void set_training(bool training) override { module_.ptr()->train(training); }

  std::vector<Tensor> parameters() const override {
    std::vector<Tensor> trained;
    for (const Tensor& parameter : module_.ptr()->parameters()) {
      // A layer that is registered twice is still updated once.
      const bool seen =
          std::ranges::any_of(trained, [&](const Tensor& other) { return other.is_same(parameter); });
      if (parameter.requires_grad() && !seen) {
        trained.push_back(parameter);
      }
    }
    return trained;
  }

  std::map<std::string, Tensor> state() const override {
    std::map<std::string, Tensor> tensors;
    for (const auto& group : {module_.ptr()->named_parameters(), module_.ptr()->named_buffers()}) {
      for (const auto& item : group) {
        tensors[item.key()] = item.value();
      }
    }
    return tensors;
  }

 private:
  nn::AnyModule module_;
};

}  // namespace

std::unique_ptr<Layers> make_layers(const Architecture& architecture, at::Device device) {
  return std::make_unique<ModuleLayers>(architecture, device);
}

}  // namespace mlbuild::trainer
