#include <csignal>

#include "made_data.h"
#include "outside.h"
#include "support/locations.h"

namespace mlbuild::test {
namespace {

constexpr const char* kWeights = "train/model/model.safetensors";

/// Every source of state between epochs: Adam's moments, batch norm, dropout, augmentation and a schedule.
constexpr const char* kStatefulCnn =
    R"(model = "cnn", channels = [4], hidden = [8], dropout = 0.1, flip = true, crop_padding = 1, lr = 0.01, )"
    R"(schedule = "cosine", schedule_epochs = 8, batch_size = 16, )";

void declare(const TestWorkspace& ws, const std::string& params, uint32_t images = 300) {
  ws.write("BUILD.toml", write_bands(ws, images) +
                             rule_target("train", "torch_train", R"(data = ":bands")", params) +
                             rule_target("test", "torch_eval", R"(data = ":bands", model = ":train")"));
}

/// How many epochs the last run of `train` really trained.
size_t epochs_trained(const TestWorkspace& ws) {
  return occurrences(ws.run({"logs", "//:train"}).out, "val_loss");
}

}  // namespace

TEST_CASE("a perceptron learns, is scored, and predicts") {
  const TestWorkspace ws;
  declare(ws, R"(hidden = [8], optimizer = "sgd", lr = 0.3, epochs = 6)");
  ws.write("BUILD.toml", ws.read("BUILD.toml") + rule_target("guess", "torch_predict",
                                                             R"(model = ":train", samples = "test-images")"));
  const Report report = ws.build();
  CHECK(report["//:train"].metrics.at("val_accuracy") > 0.95);
  CHECK(report["//:test"].metrics.at("accuracy") > 0.95);

  const std::string card = ws.output("train/model/model.json");
  CHECK(json_at(card, "/architecture/hidden") == "[8]");
  CHECK(json_at(card, "/classes/1") == "middle");
  CHECK(json_at(ws.output("test/report/report.json"), "/classes/2/support") == "30");
  CHECK_MENTIONS(ws.output("guess/predictions.csv"), "image,prediction,probability_top,");
  CHECK_MENTIONS(ws.output("guess/predictions.csv"), "\n90,bottom,");

  CHECK(ws.ran().empty());
  CHECK(ws.ran({"//:test", "--set", "//:train.lr=0.2"}) == "test train");
}

TEST_CASE("the same seed gives the same bytes, and another seed does not") {
  const TestWorkspace ws;
  declare(ws, std::string(kStatefulCnn) + "epochs = 2");
  ws.build({"//:train"});
  const std::string first = ws.output(kWeights);
  CHECK(ws.ran({"//:train", "--force"}) == "train");
  CHECK(epochs_trained(ws) == 2);
  CHECK((ws.output(kWeights) == first));
  ws.build({"//:train", "--set", "//:train.seed=1"});
  CHECK((ws.output(kWeights) != first));
}

TEST_CASE("raising epochs trains only the new ones, and equals a cold run bit for bit") {
  const TestWorkspace cold;
  declare(cold, std::string(kStatefulCnn) + "epochs = 8");
  const Report cold_report = cold.build();
  CHECK(cold_report["//:test"].metrics.at("accuracy") > 0.9);

  const TestWorkspace ws;
  declare(ws, std::string(kStatefulCnn) + "epochs = 5");
  ws.build({"//:train"});
  const Report report = ws.build({"//:train", "--set", "//:train.epochs=8"});
  CHECK_MENTIONS(report["//:train"].reasons, "resumed");
  CHECK_MENTIONS(ws.run({"logs", "//:train"}).out, "resumed from epoch 5");
  CHECK(epochs_trained(ws) == 3);
  CHECK((ws.output(kWeights) == cold.output(kWeights)));
  CHECK(report["//:train"].metrics == cold_report["//:train"].metrics);
}

TEST_CASE("training goes on from its last epoch after kill -9") {
  const std::string params = std::string(kStatefulCnn) + "epochs = 20";
  const TestWorkspace ws;
  declare(ws, params, 2000);
  Process build = ws.start({"//:train"});
  wait_until("a checkpoint",
             [&] { return !ws.shell("find . -name checkpoint.safetensors || true").empty(); });
  build.signal(SIGKILL);
  CHECK(build.wait().status == -SIGKILL);

  ws.build({"//:train"});
  CHECK_MENTIONS(ws.run({"logs", "//:train"}).out, "resumed from epoch");
  CHECK(epochs_trained(ws) < 20);
  const std::string resumed = ws.output(kWeights);
  ws.build({"//:train", "--force"});
  CHECK(epochs_trained(ws) == 20);
  CHECK((ws.output(kWeights) == resumed));
}

TEST_CASE("a resumed trainer reports every epoch's metrics, and ignores a checkpoint that it cannot use") {
  const TestWorkspace ws;
  declare(ws, "epochs = 1");
  ws.build({"//:bands"});
  const auto train = [&](int epochs, int seed, const std::string& checkpoint) {
    ws.write(
        "params.json",
        R"({"hidden": [4], "channels": [], "dropout": 0, "optimizer": "sgd", "momentum": 0.9, "flip": false,
                 "weight_decay": 0, "crop_padding": 0, "schedule": "constant", "validation_fraction": 0.2,
                 "batch_size": 8, "epochs": )" +
            std::to_string(epochs) + ", \"seed\": " + std::to_string(seed) + "}");
    ws.write("metrics", "");
    return ws.shell("MLBUILD_PARAMS=params.json MLBUILD_METRICS=metrics MLBUILD_CHECKPOINT=" + checkpoint +
                    " '" + mlbuild_program() + "-torch' train --data mlbuild-out/bands/data --out model");
  };
  train(4, 0, "");
  const std::string history = ws.read("metrics");
  CHECK(occurrences(history, "val_loss") == 4);
  train(2, 0, "saved");
  CHECK_MENTIONS(train(4, 0, "saved"), "resumed from epoch 2");
  CHECK(ws.read("metrics") == history);

  CHECK_OMITS(train(3, 0, "saved"), "resumed");
  CHECK_OMITS(train(4, 1, "saved"), "resumed");
  ws.write("saved/checkpoint.safetensors", "torn");
  CHECK_MENTIONS(train(4, 0, "saved"), "the checkpoint is damaged");
  CHECK(ws.read("metrics") == history);
}

TEST_CASE("training that cannot work says why") {
  const TestWorkspace ws;
  const auto failure = [&](const std::string& params) {
    declare(ws, params);
    return ws.build({"//:train"}, 1).err;
  };
  CHECK_MENTIONS(failure(R"(optimizer = "sgd", lr = 1e30)"), "epoch 1: loss became NaN");
  CHECK_MENTIONS(failure(R"(schedule = "cosine")"), "needs the param schedule_epochs");
  CHECK_MENTIONS(failure("hidden = [0]"), "param hidden: every layer needs a width of at least 1");
  CHECK_MENTIONS(failure(R"(model = "cnn", channels = [2, 2, 2, 2])"), "leave nothing of 8x8 pixels");
}

TEST_CASE("a trainer that is given a GPU which it cannot use does not fall back to the CPU") {
  const TestWorkspace ws;
  declare(ws, "epochs = 1");
  ws.build({"//:train"});
  // No machine has a GPU with this number.
  const std::string said =
      ws.shell("! CUDA_VISIBLE_DEVICES=999 '" + mlbuild_program() +
               "-torch' eval --data mlbuild-out/bands/data --model mlbuild-out/train/model "
               "--out report 2>&1");
  CHECK_MENTIONS(said, "the step was given a GPU, but libtorch");
}

TEST_CASE("the trainer's identity is the digest of the sources that it was built from") {
  const TestWorkspace ws;
  const std::string identity =
      ws.shell("cat \"$(dirname '" + mlbuild_program() + "')/../lib/mlbuild/trainer.json\"");
  const std::string digest =
      ws.shell("cd '" + source_folder() + "/src'; " +
               R"(find formats torch -type f | grep -E '\.(cpp|h|in|cmake|txt)$' | LC_ALL=C sort | )"
               "xargs sha256sum | sha256sum");
  CHECK(json_at(identity, "/sources") == digest.substr(0, 64));
  CHECK_OMITS(json_at(identity, "/libtorch") + json_at(identity, "/toolchain"), "/");
}

TEST_CASE("PyTorch, given only the Fashion-MNIST example's weights, finds the same accuracy") {
  const std::string folder = fashion_folder();
  const TestWorkspace ws;
  ws.shell("cp -r '" + source_folder() + "'/examples/* .");
  const double accuracy = ws.build({"//models:fashion_test"})["//models:fashion_test"].metrics.at("accuracy");
  CHECK(accuracy > 0.83);
  const std::string weights = ws.path("mlbuild-out/models/fashion_train/model/model.safetensors");
  CHECK(std::stod(run_peer({"fashion_accuracy", weights, folder})) == accuracy);
}

TEST_CASE("torch_eval counts the test images that are in the training part, as NumPy does") {
  const std::string folder = fashion_folder();
  const TestWorkspace ws;
  ws.shell("cp " + shell_word(folder) + "/*-ubyte.gz .");
  ws.write(
      "BUILD.toml",
      rule_target("data", "idx_dataset",
                  "train_images = 'images', train_labels = 'train-labels-idx1-ubyte.gz', "
                  "test_images = 't10k-images-idx3-ubyte.gz', test_labels = 't10k-labels-idx1-ubyte.gz'") +
          rule_target("train", "torch_train", "data = ':data'", "epochs = 1, hidden = [8]") +
          rule_target("test", "torch_eval", "data = ':data', model = ':train'"));
  for (const int copies : {0, 37}) {
    const int counted =
        std::stoi(run_peer({"fashion_overlap", folder, std::to_string(copies), ws.path("images")}));
    CHECK(counted >= copies);
    CHECK(ws.build()["//:test"].metrics.at("train_overlap") == counted);
  }
  ws.run({"model", "register", ":train", "m"});
  CHECK_MENTIONS(ws.run({"model", "card", "m@1"}).out, "samples of the training part,**");
}

}  // namespace mlbuild::test
