#include <random>

#include "checks.h"
#include "data/safetensors.h"
#include "data/split.h"
#include "model/runtime.h"
#include "model/weights.h"
#include "outside.h"
#include "support/temporary_folder.h"

namespace mlbuild::trainer {
namespace {

using test::largest_difference;

constexpr int64_t kSamples = 30;
constexpr int64_t kInputs = 5;

Samples random_samples(bool regression) {
  std::mt19937 random(1);
  const auto numbers = [&](Shape shape) {
    std::vector<float> values(element_count(shape));
    std::ranges::generate(values, [&] { return static_cast<float>(random() % 2000) / 1000 - 1; });
    return Array::of(ElementType::kF32, std::move(shape), std::move(values));
  };
  std::vector<int64_t> classes(kSamples);
  std::ranges::generate(classes, [&] { return random() % 3; });
  return {numbers({kSamples, kInputs}), regression ? numbers({kSamples}) : class_labels(classes)};
}

std::unique_ptr<Network> perceptron(const Shape& hidden, int64_t outputs, double dropout = 0,
                                    const Compute& compute = {}) {
  return create_network({"mlp", {kInputs}, outputs, hidden, {}, dropout, ""}, compute, 0);
}

EpochTotals five_steps(Network& network, const Samples& samples, const TrainingOptions& options) {
  const Rows rows = all_rows(kSamples);
  return network.start_training(samples, options)->run_epoch(std::vector(5, Batch{rows, 0.01}), 0);
}

void check_logits(const std::string& peer) {
  const test::TemporaryFolder folder;
  test::run_peer({peer, folder.path()});
  for (const std::string model : {"resnet18", "resnet50"}) {
    INFO(model);
    const auto network = create_network({model, {3, 224, 224}, 1000, {}, {}, 0, ""}, {}, 0);
    load_pretrained(*network, folder.path(model + "/weights.safetensors"));
    const NamedArrays expected = read_safetensors(folder.path(model + "/expected.safetensors")).arrays;
    CHECK(largest_difference(network->outputs(expected.at("images"), all_rows(2)), expected.at("logits")) <
          1e-3);
  }
}

}  // namespace

TEST_CASE("the perceptron's written-out gradients agree with autograd's") {
  for (const bool regression : {false, true}) {
    INFO("regression " << regression);
    const Samples samples = random_samples(regression);
    const auto direct = perceptron({7, 4}, regression ? 1 : 3);
    // Any dropout at all takes the network through autograd.
    const auto recorded = perceptron({7, 4}, regression ? 1 : 3, 1e-12);
    const NamedArrays before = direct->weights();
    const EpochTotals direct_totals = five_steps(*direct, samples, {"sgd"});
    const EpochTotals recorded_totals = five_steps(*recorded, samples, {"sgd"});

    CHECK(std::abs(direct_totals.loss - recorded_totals.loss) < 1e-3);
    CHECK(direct_totals.correct == recorded_totals.correct);
    CHECK(largest_difference(direct->weights().at("fc1.weight"), before.at("fc1.weight")) > 1e-4);
    for (const auto& item : direct->weights()) {
      CHECK(largest_difference(item.second, recorded->weights().at(item.first)) < 1e-6);
    }
  }
}

TEST_CASE("each optimizer takes PyTorch's steps") {
  const test::TemporaryFolder folder;
  const Samples samples = random_samples(false);
  NamedArrays start = perceptron({7}, 3)->weights();
  start.insert({{"inputs", samples.inputs}, {"labels", samples.labels}});
  write_weights(folder.path("start"), start);
  test::run_peer({"optimizer_steps", folder.path("start"), folder.path("end")});
  const NamedArrays expected = read_safetensors(folder.path("end")).arrays;

  for (const std::string optimizer : {"sgd", "adam", "adamw"}) {
    const auto network = perceptron({7}, 3);
    five_steps(*network, samples, {optimizer, optimizer == "sgd" ? 0.9 : 0, 0.1});
    for (const auto& item : network->weights()) {
      INFO(optimizer << " " << item.first);
      CHECK(largest_difference(item.second, expected.at(optimizer + "." + item.first)) < 1e-5);
    }
  }
}

TEST_CASE("bfloat16 follows 32-bit training closely, but not exactly") {
  const Samples samples = random_samples(false);
  Compute reduced;
  reduced.bf16 = true;
  const double exact = five_steps(*perceptron({7}, 3), samples, {"adam"}).loss;
  const double rough = five_steps(*perceptron({7}, 3, 0, reduced), samples, {"adam"}).loss;
  CHECK(std::abs(rough / exact - 1) > 1e-6);
  CHECK(std::abs(rough / exact - 1) < 3e-3);
}

TEST_CASE("pretrained weights fill all but a last layer for other classes") {
  const test::TemporaryFolder folder;
  const auto trained = perceptron({7}, 3);
  five_steps(*trained, random_samples(false), {"adam"});
  write_weights(folder.path("w"), trained->weights());

  const auto tuned = perceptron({7}, 2);
  load_pretrained(*tuned, folder.path("w"));
  CHECK((tuned->weights().at("fc1.weight") == trained->weights().at("fc1.weight")));
  CHECK_MENTIONS(test::failure_of([&] { load_pretrained(*perceptron({8}, 3), folder.path("w")); }),
                 "input weights (w): tensor fc1.bias has shape 7, but the network needs 8");
}

TEST_CASE("the ResNets give torchvision's logits") {
  check_logits("torchvision_logits");
}

TEST_CASE("the ResNets give timm's logits with its published weights") {
  check_logits("timm_logits");
}

}  // namespace mlbuild::trainer
