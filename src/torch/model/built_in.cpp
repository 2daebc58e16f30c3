#include "model/built_in.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

/// Writes a network's graph for one mode. The tensors have the names that PyTorch's users give them.
class GraphWriter {
 public:
  GraphWriter(const Architecture& architecture, bool training, int64_t inputs)
      : architecture_(architecture), training_(training), shape_(architecture.input_shape) {
    program.graph.inputs = program.graph.values = inputs;
    program.tensor_names = {""};
    if (architecture.model == "mlp") {
      perceptron();
    } else if (architecture.model == "cnn") {
      cnn();
    } else if (architecture.model == "resnet18" || architecture.model == "resnet50") {
      resnet(architecture.model == "resnet50");
    } else {
      throw Error("there is no model \"{}\"; choose mlp, cnn, resnet18 or resnet50", architecture.model);
    }
    program.graph.outputs = {last_};
  }

  Program program;
  StoredTensors weights;
  StoredTensors constants;
  std::vector<std::string> trained;
  /// The tensors that start at random, each with the number of inputs to one of its layer's outputs.
  std::vector<std::pair<std::string, int64_t>> fans_in;

 private:
  /// A single value fills the shape.
  template <typename T>
  Argument tensor(StoredTensors& group, const std::string& name, const Shape& shape,
                  const std::vector<T>& values) {
    const auto bytes = std::make_shared<const std::string>(reinterpret_cast<const char*>(values.data()),
                                                           values.size() * sizeof(T));
    group[name] = {bytes, std::is_integral_v<T> ? ElementType::kI64 : ElementType::kF32, shape,
                   Shape(shape.size(), values.size() > 1 ? 1 : 0)};
    program.tensor_names.push_back(name);
    return value_argument(std::ssize(program.tensor_names) - 1);
  }

  Argument parameter(const std::string& name, const Shape& shape, float value = 0) {
    trained.push_back(name);
    return tensor(weights, name, shape, std::vector{value});
  }

  Argument drawn(const std::string& name, const Shape& shape, int64_t fan_in) {
    fans_in.emplace_back(name, fan_in);
    return parameter(name, shape);
  }

  /// The last result is the operator's first input, which has the name `first`.
  void apply(const std::string& name, const char* first,
             std::vector<std::pair<std::string, Argument>> others = {}) {
    others.emplace(others.begin(), first, last_);
    last_ = add_call(program.graph, name, std::move(others));
  }

  void dropout() {
    if (training_ && architecture_.dropout > 0) {
      apply("dropout", "input",
            {{"p", float_argument(architecture_.dropout)}, {"train", {Argument::Kind::kBool, 1}}});
    }
  }

  void linear(const std::string& name, int64_t width) {
    const int64_t inputs = element_count(std::exchange(shape_, {width}));
    apply("linear", "input",
          {{"weight", drawn(name + ".weight", {width, inputs}, inputs)},
           {"bias", drawn(name + ".bias", {width}, inputs)}});
  }

  /// With batch norm after it.
  void convolution(const std::string& name, const std::string& norm, int64_t width, int64_t size,
                   int64_t stride = 1) {
    const int64_t inputs = std::exchange(shape_[0], width);
    apply("conv2d", "input",
          {{"weight", drawn(name + ".weight", {width, inputs, size, size}, inputs * size * size)},
           {"stride", list_argument({stride, stride})},
           {"padding", list_argument({size / 2, size / 2})}});
    const Argument count = tensor(weights, norm + ".num_batches_tracked", {}, std::vector<int64_t>{0});
    if (training_) {
      add_call(program.graph, "add_.Tensor", {{"self", count}, {"other", {Argument::Kind::kInteger, 1}}});
    }
    apply("batch_norm", "input",
          {{"weight", parameter(norm + ".weight", {width}, 1)},
           {"bias", parameter(norm + ".bias", {width})},
           {"running_mean", tensor(weights, norm + ".running_mean", {width}, std::vector{0.0F})},
           {"running_var", tensor(weights, norm + ".running_var", {width}, std::vector{1.0F})},
           {"training", {Argument::Kind::kBool, training_ ? 1 : 0}},
           {"momentum", float_argument(0.1)},
           {"eps", float_argument(1e-5)},
           {"cudnn_enabled", {Argument::Kind::kBool, 1}}});
  }

  void relu_and_pool(int64_t size) {
    apply("relu", "self");
    apply("max_pool2d", "self",
          {{"kernel_size", list_argument({size, size})},
           {"stride", list_argument({2, 2})},
           {"padding", list_argument({size % 2, size % 2})}});
  }

  void perceptron() {
    if (shape_.size() > 1) {
      apply("flatten.using_ints", "self", {{"start_dim", {Argument::Kind::kInteger, 1}}});
    }
    if (architecture_.model == "cnn") {
      dropout();
    }
    int number = 1;
    for (const int64_t width : architecture_.hidden) {
      linear(fmt::format("fc{}", number++), width);
      apply("relu", "self");
      dropout();
    }
    linear(fmt::format("fc{}", number), architecture_.outputs);
  }

  void cnn() {
    for (int number = 1; const int64_t width : architecture_.channels) {
      convolution(fmt::format("conv{}", number), fmt::format("bn{}", number), width, 3);
      relu_and_pool(2);
      shape_ = {width, shape_[1] / 2, shape_[2] / 2};
      ++number;
    }
    if (element_count(shape_) == 0) {
      throw Error("param channels: {} blocks, each halving the image, leave nothing of {}x{} pixels",
                  architecture_.channels.size(), architecture_.input_shape[1], architecture_.input_shape[2]);
    }
    perceptron();
    // The order decides which weights a seed gives.
    std::ranges::stable_partition(fans_in, [](const auto& each) { return each.first.starts_with("fc"); });
  }

  /// The stride is on the first 3x3 convolution.
  void residual_block(const std::string& name, int64_t width, int64_t stride, bool bottleneck) {
    const int64_t inputs = shape_[0];
    const int64_t outputs = bottleneck ? 4 * width : width;
    const Argument input = last_;
    const Shape sizes = bottleneck ? Shape{1, 3, 1} : Shape{3, 3};
    for (size_t number = 1; number <= sizes.size(); ++number) {
      if (number > 1) {
        apply("relu", "self");
      }
      convolution(fmt::format("{}.conv{}", name, number), fmt::format("{}.bn{}", name, number),
                  number == sizes.size() ? outputs : width, sizes[number - 1],
                  number == (bottleneck ? 2 : 1) ? stride : 1);
    }
    const Argument residual = std::exchange(last_, input);
    if (stride != 1 || inputs != outputs) {
      shape_[0] = inputs;
      convolution(name + ".downsample.0", name + ".downsample.1", outputs, 1, stride);
    }
    apply("add.Tensor", "other", {{"self", residual}});
    apply("relu", "self");
  }

  void resnet(bool bottleneck) {
    constexpr int64_t kStemWidth = 64;
    // Broadcasting also turns a grey image into three channels.
    for (const auto& [name, values] :
         {std::pair("sub.Tensor", kResNetMean), {"div.Tensor", kResNetDeviation}}) {
      apply(
          name, "self",
          {{"other", tensor(constants, name, {3, 1, 1}, std::vector<float>(values.begin(), values.end()))}});
    }
    shape_ = {3};
    convolution("conv1", "bn1", kStemWidth, 7, 2);
    relu_and_pool(3);
    for (int stage = 0; const int depth : bottleneck ? std::array{3, 4, 6, 3} : std::array{2, 2, 2, 2}) {
      for (int index = 0; index < depth; ++index) {
        residual_block(fmt::format("layer{}.{}", stage + 1, index), kStemWidth << stage,
                       stage > 0 && index == 0 ? 2 : 1, bottleneck);
      }
      ++stage;
    }
    // Adaptive pooling would do, but has no deterministic gradient on CUDA.
    apply("mean.dim", "self", {{"dim", list_argument({2, 3})}});
    if (architecture_.outputs > 0) {
      dropout();
      linear("fc", architecture_.outputs);
    }
  }

  const Architecture& architecture_;
  const bool training_;
  Argument last_ = value_argument(0);
  Shape shape_;  ///< Of one sample of `last_`; in a ResNet, only its channels.
};

}  // namespace

ExportedNetwork built_in_network(const Architecture& architecture) {
  // A graph's inputs have its first numbers, so they are counted before it is written.
  const int64_t inputs = std::ssize(GraphWriter(architecture, false, 0).program.tensor_names);
  const GraphWriter written(architecture, true, inputs);
  TrainingRecipe recipe{written.program, written.constants, written.trained, {}, {}, 0};
  for (const auto& [name, fan_in] : written.fans_in) {
    // As in torch.nn.
    const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
    Graph& graph = recipe.first_weights;
    const Argument empty =
        add_call(graph, "empty.memory_format", {{"size", list_argument(written.weights.at(name).shape)}});
    graph.outputs.push_back(
        add_call(graph, "uniform_",
                 {{"self", empty}, {"from", float_argument(-bound)}, {"to", float_argument(bound)}}));
    recipe.drawn.push_back(name);
  }
  return {GraphWriter(architecture, false, inputs).program, written.weights, written.constants,
          std::move(recipe)};
}

}  // namespace mlbuild::trainer
