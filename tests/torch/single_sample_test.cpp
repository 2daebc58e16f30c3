#include <cmath>
#include <numeric>
#include <random>

#include "checks.h"
#include "graph/passes.h"
#include "model/runtime.h"

namespace mlbuild::trainer {
namespace {

class RandomLayers {
 public:
  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }

  /// Checks that libtorch's own kernel, which gets two samples, gives the first what it gets alone.
  void check(const std::string& name, Shape input, const Shape& weight,
             std::vector<std::pair<std::string, Argument>> arguments, bool pools = false) {
    ExportedNetwork graphs;
    graphs.weights = {{"weight", stored(weight)}, {"bias", stored({weight[0]})}};
    graphs.program.tensor_names = {"", "weight", "bias"};
    Graph& graph = graphs.program.graph;
    graph.inputs = graph.values = 3;
    const Argument laid_out =
        add_call(graph, "contiguous",
                 {{"self", value_argument(0)},
                  {"memory_format", {Argument::Kind::kMemoryFormat, input.size() == 4 ? 2 : 1}}});
    arguments.insert(arguments.begin(),
                     {{"input", laid_out}, {"weight", value_argument(1)}, {"bias", value_argument(2)}});
    graph.outputs = {add_call(graph, name, std::move(arguments))};
    if (pools) {
      graph.outputs = {add_call(graph, "max_pool2d",
                                {{"self", graph.outputs[0]},
                                 {"kernel_size", list_argument({2, 2})},
                                 {"stride", list_argument({2, 2})}})};
    }
    optimize(graphs);
    Architecture architecture;
    architecture.model = "exported";
    architecture.exported = std::make_shared<const ExportedNetwork>(std::move(graphs));
    const auto network = create_network(architecture, {.threads = static_cast<int>(between(1, 3))});

    std::vector<float> values = numbers(input);
    const Array alone = network->call({Array::of(ElementType::kF32, input, values)}).at(0);
    values.resize(values.size() * 2);
    input[0] = 2;
    Array together = network->call({Array::of(ElementType::kF32, input, values)}).at(0);
    together.shape[0] = 1;
    together.bytes.remove_suffix(together.bytes.size() / 2);
    REQUIRE(alone.shape == together.shape);
    CHECK(test::largest_difference(alone, together) < 1e-5 * std::sqrt(values.size()));
  }

 private:
  std::vector<float> numbers(const Shape& shape) {
    std::vector<float> values(element_count(shape));
    std::ranges::generate(values, [&] { return static_cast<float>(between(-1000, 1000)) / 1000; });
    return values;
  }

  StoredTensor stored(const Shape& shape) {
    Shape strides(shape.size());
    std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1}, std::multiplies());
    return {std::make_shared<const std::string>(Array::of(ElementType::kF32, shape, numbers(shape)).bytes),
            ElementType::kF32, shape, strides};
  }

  std::mt19937 random_{1};
};

}  // namespace

TEST_CASE("one sample alone gets from a convolution and pooling what it gets in a batch") {
  RandomLayers layers;
  for (int round = 0; round < 300; ++round) {
    INFO("round " << round);
    const int64_t channels = layers.between(1, 5);
    const auto pair = [&](int64_t least, int64_t most) {
      return list_argument({layers.between(least, most), layers.between(least, most)});
    };
    layers.check("conv2d", {1, channels, layers.between(7, 12), layers.between(7, 12)},
                 {layers.between(1, 6), channels, layers.between(1, 4), layers.between(1, 4)},
                 {{"stride", pair(1, 3)}, {"padding", pair(0, 1)}}, round % 2 == 0);
  }
}

TEST_CASE("one sample alone gets from a large linear layer what it gets in a batch") {
  RandomLayers layers;
  for (const int64_t outputs : {1, 2, 7, 601}) {
    const int64_t inputs = 300'000 / outputs;
    INFO(outputs << " outputs");
    layers.check("linear", {1, inputs}, {outputs, inputs}, {});
  }
}

}  // namespace mlbuild::trainer
