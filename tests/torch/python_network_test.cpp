#include <nlohmann/json.hpp>

#include <cmath>
#include <random>

#include "data/split.h"
#include "made_data.h"
#include "step/context.h"
#include "support/locations.h"

namespace mlbuild::test {
namespace {

constexpr uint32_t kSamples = 24;
constexpr int kSeed = 7;
constexpr double kRate = 0.001;

/// Has the targets net_KIND, train_KIND and test_KIND for each of these kinds of networks.py.
class Networks : public TestWorkspace {
 public:
  explicit Networks(const Strings& kinds) {
    const std::optional<std::string> python = trainer::variable("MLBUILD_TEST_PYTHON");
    if (!python) {
      SKIP("MLBUILD_TEST_PYTHON does not name a Python with PyTorch");
    }
    launch.env["PATH"].insert(0, python->substr(0, python->rfind('/')) + ":");
    shell("cp " + shell_word(source_folder()) + "/tests/torch/networks.py .");
    std::mt19937 random(1);
    std::string pixels(size_t{kSamples} * 32 * 32, '\0');
    std::string labels(kSamples, '\0');
    std::ranges::generate(pixels, [&] { return static_cast<char>(random()); });
    std::ranges::generate(labels, [&] { return static_cast<char>(random() % 3); });
    write("images", idx_file({kSamples, 32, 32}, pixels));
    write("labels", idx_file({kSamples}, labels));
    std::string targets = rule_target(
        "data", "idx_dataset",
        "train_images = 'images', train_labels = 'labels', test_images = 'images', test_labels = 'labels'");
    for (const std::string& kind : kinds) {
      targets += rule_target("net_" + kind, "python_network", "data = ':data'",
                             "network = 'networks:make', kind = '" + kind + "'") +
                 "srcs = ['networks.py']\n" +
                 rule_target("train_" + kind, "torch_train", "data = ':data', module = ':net_" + kind + "'",
                             "lr = " + float_text(kRate) +
                                 ", optimizer = 'sgd', momentum = 0.9, weight_decay = 0.1, epochs = 3, "
                                 "validation_fraction = 0.0, seed = " +
                                 std::to_string(kSeed)) +
                 rule_target("test_" + kind, "torch_eval", "data = ':data', model = ':train_" + kind + "'");
    }
    write("BUILD.toml", targets);
  }
};

/// Each epoch is one batch. PyTorch gets the trainer's order of samples and its seeds, so dropout agrees too.
void check_against_pytorch(const Strings& kinds, bool amplifies_rounding = false) {
  const Networks ws(kinds);
  nlohmann::json plan{{"seed", kSeed}, {"lr", kRate}, {"rounding", amplifies_rounding}};
  for (int epoch = 1; epoch <= 3; ++epoch) {
    trainer::Rows rows = trainer::all_rows(kSamples);
    trainer::shuffle(rows, trainer::derive_seed(kSeed, epoch));
    plan["epochs"].push_back(
        {{"rows", rows}, {"seed", trainer::derive_seed(trainer::derive_seed(kSeed, epoch), 0)}});
  }
  ws.write("plan.json", plan.dump());
  const Report report(ws.start({"//...", "--json", "-k"}).wait(800));
  INFO(report.err);
  REQUIRE(report.ok);
  const nlohmann::json found =
      nlohmann::json::parse(ws.shell("OMP_NUM_THREADS=1 python networks.py " + join(kinds, " ")));
  INFO(found.dump());
  for (const std::string& kind : kinds) {
    INFO(kind);
    CHECK(found.at(kind).at(0).get<double>() < (amplifies_rounding ? 3 : 0.002));
    CHECK(std::abs(report["//:test_" + kind].metrics.at("loss") - found.at(kind).at(1).get<double>()) < 1e-4);
  }
}

TEST_CASE("networks of torch.nn train as in eager PyTorch, and their weights load there") {
  check_against_pytorch({"perceptron", "convolutional", "lstm", "gru", "encoder", "tied_and_frozen",
                         "controlled", "written_through_a_view"});
}

TEST_CASE("networks of torchvision train as in eager PyTorch") {
  check_against_pytorch({"squeezenet", "mobilenet"});
  check_against_pytorch({"resnet18", "shufflenet"}, /*amplifies_rounding=*/true);
}

TEST_CASE("networks of timm train as in eager PyTorch") {
  check_against_pytorch({"timm_vit", "timm_convnext", "timm_efficientnet", "timm_nfnet"});
}

TEST_CASE("networks of transformers train as in eager PyTorch") {
  check_against_pytorch({"bert", "gpt2", "llama", "vit"});
}

TEST_CASE("a Python network resumes bit for bit, takes bf16 and any batch, and a comment retrains nothing") {
  const Networks ws({"convolutional"});
  const auto weights = [&](Strings options) {
    options.insert(options.begin(), ":train_convolutional");
    ws.build(options);
    return ws.output("train_convolutional/model/model.safetensors");
  };
  const std::string first = weights({});
  ws.write("networks.py", "# A comment.\n" + ws.read("networks.py"));
  CHECK(ws.ran({":train_convolutional"}) == "net_convolutional");

  const std::string resumed = weights({"--set", "epochs=5"});
  CHECK_MENTIONS(ws.run({"logs"}).out, "resumed from epoch 3");
  CHECK(weights({"--set", "epochs=5", "--force"}) == resumed);
  CHECK(weights({"--set", "precision=bf16", "--set", "batch_size=1"}) != first);
  CHECK(weights({"--set", "lr=0", "--set", ":train_convolutional.seed=0"}) != weights({"--set", "lr=0"}));
  CHECK_MENTIONS(ws.build({":train_convolutional", "--set", "dropout=0.5"}, 1).err,
                 "do not reach a Python network");
}

TEST_CASE("a Python network that a graph cannot stand for is refused, with the cause") {
  const std::map<std::string, std::string> causes{
      {"branches",
       "values.sum() > 0 else -values,` cannot be exported: its control flow depends on a tensor's values"},
      {"by_size", "depends on the size of the batch"},
      {"draws", "random numbers from Python's `random`"},
      {"counts", "a new value of self.calls"},
      {"reverses", "another gradient for layer.bias"},
      {"softmax", "leave out the last softmax"},
      {"squeezes", "a batch of 1 gave (3,)"},
      {"pair", "a batch of 3 gave a tuple"}};
  const Networks ws(transformed(causes, [](const auto& entry) { return entry.first; }));
  const Report report(ws.start({"//...", "--json", "-k"}).wait(400));
  for (const auto& [kind, cause] : causes) {
    CHECK_MENTIONS(ws.run({"logs", ":net_" + kind}).out, cause);
    CHECK(report["//:net_" + kind].status == "failed");
  }
}

TEST_CASE("a Python network gets numbered columns only in an order that was chosen") {
  const Networks ws({});
  ws.shell(
      "(echo t1,t2,t10,y; for i in $(seq 60); do echo $i,$((i % 7)),$((i % 5)),$((i > 30)); done) > t.csv");
  ws.write("net.py", "import torch\ndef make(shape, outputs): return torch.nn.Linear(shape[0], outputs)\n");
  ws.write("BUILD.toml", rule_target("data", "table_dataset", "file = 't.csv'", "label = 'y'") +
                             rule_target("net", "python_network", "data = ':data'", "network = 'net:make'") +
                             "srcs = ['net.py']\n");
  CHECK_MENTIONS(ws.build({}, 1).err, R"(the column "t10" before "t2")");
  for (const auto& [order, second] : {std::pair("file", "t2"), {"name", "t10"}}) {
    ws.build({":net", "--set", std::string("column_order=") + order});
    CHECK(json_at(ws.shell("cat $(find mlbuild-out/data -name dataset.json)"),
                  "/preprocessing/columns/1/name") == second);
  }
}

TEST_CASE(
    "an archive is refused for an unknown operator, one that touches files, a pickle or a newer PyTorch") {
  const Networks ws({"perceptron"});
  ws.build({":net_perceptron"});
  const auto refusal = [&](const std::string& from, const std::string& to) {
    ws.shell(
        "rm -rf module edited.pt2; python -m zipfile -e mlbuild-out/net_perceptron/module.pt2 .; "
        "find module -name '*.json' | xargs sed -i " +
        shell_word("s/" + from + "/" + to + "/") + "; python -m zipfile -c edited.pt2 module");
    return ws.build({":train_perceptron", "--set", ":train_perceptron.inputs.module=edited.pt2"}, 1).err;
  };
  CHECK_MENTIONS(refusal("aten.relu", "aten.unheard_of"), "cannot run the operator aten.unheard_of.default");
  CHECK_MENTIONS(refusal("aten.relu", "mine.relu"), "mine.relu.default is not libtorch's own");
  CHECK_MENTIONS(refusal("aten.relu", "aten.from_file"), "aten.from_file.default touches files");
  CHECK_MENTIONS(refusal(R"("use_pickle": false)", R"("use_pickle": true)"), "is pickled");
  CHECK_MENTIONS(refusal(R"("torch_version": "2)", R"("torch_version": "9)"),
                 "newer than the trainer's libtorch");
  CHECK_MENTIONS(refusal(R"("as_int": 1024)", R"("as_int": 2048)"), "does not lie within its bytes");
}

}  // namespace
}  // namespace mlbuild::test
