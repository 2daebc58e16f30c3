#include <fmt/format.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <csignal>

#include "base/path.h"
#include "os/fs/files.h"
#include "outside/server.h"
#include "support/locations.h"

namespace mlbuild::test {
namespace {

void offer_mlflow_and_trainer(TestWorkspace& ws) {
  offer_python(ws);
  if (!status_of(join_path(parent_path(mlbuild_program()), "mlbuild-torch")).is_executable()) {
    SKIP("the trainer is not built");
  }
  ws.launch.env["MLFLOW_DISABLE_TELEMETRY"] = "true";
  ws.launch.env["OMP_NUM_THREADS"] = "1";
}

/// Runs a function of exported.py, and gives what it printed.
std::string peer(const TestWorkspace& ws, const std::string& call) {
  return ws.shell(
      fmt::format("python {} {}", shell_word(source_folder() + "/tests/outside/exported.py"), call));
}

std::string target(const std::string& name, const std::string& rule, const std::string& inputs,
                   const std::string& params = "") {
  return fmt::format("[{}]\nrule = '{}'\ninputs = {{ {} }}\nparams = {{ {} }}\n", name, rule, inputs, params);
}

std::string prediction(const std::string& model, const std::string& suffix, const std::string& samples,
                       const std::string& params = "") {
  return target(model + "_" + suffix, "torch_predict",
                fmt::format("model = ':{}', samples = '{}'", model, samples), params);
}

/// A model of the column `label`, which has that name too, and its predictions.
std::string table_model(const std::string& label, const std::string& dropped) {
  const std::string columns = fmt::format(
      "label = '{}', drop = ['id', '{}'], categorical = ['zone'], missing = ['-999']", label, dropped);
  return target(label + "_data", "table_dataset", "file = 'train.csv'", columns) +
         target(label, "torch_train", fmt::format("data = ':{}_data'", label),
                "hidden = [8, 4], dropout = 0.1, lr = 0.01") +
         prediction(label, "predict", "new.csv") + prediction(label, "untidy", "untidy.csv") +
         prediction(label, "open", "open.csv", "decimal = ',', date_order = 'day_first'");
}

/// Gives the id of the run that was registered.
std::string register_and_export(const TestWorkspace& ws, const std::string& name) {
  const auto registered =
      nlohmann::json::parse(ws.run({"model", "register", "//:" + name, name, "--json"}).out);
  ws.run({"model", "export", name + "@1", "--format", "mlflow"});
  return registered.at("run").get<std::string>();
}

void register_script(const TestWorkspace& ws, const std::string& name, const std::string& script) {
  ws.write(
      "BUILD.toml",
      fmt::format("[made]\noutputs.out = 'out/'\ncommand = '''cd ${{{{outputs.out}}}} && {}\n'''", script));
  ws.run({"model", "register", "//:made", name});
}

/// A server and all that it starts, which share its session. None of them outlives this object.
class Session {
 public:
  Session(const Strings& words, const Launch& launch) : leader(words, launch) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { signal(SIGKILL); }

  std::vector<pid_t> members() const {
    std::vector<pid_t> ids;
    for (const FolderEntry& entry : list_folder("/proc")) {
      if (entry.name.find_first_not_of("0123456789") != std::string::npos) {
        continue;
      }
      const pid_t id = std::stoi(entry.name);
      // One that has ended has no program, even while nobody has waited for it.
      if (getsid(id) == leader.id() && !read_link("/proc/" + entry.name + "/exe").empty()) {
        ids.push_back(id);
      }
    }
    return ids;
  }

  void signal(int number) const {
    for (const pid_t id : members()) {
      kill(id, number);
    }
  }

  Process leader;
};

TEST_CASE("MLflow loads exported table models, a sweep's too, and they answer as torch_predict does") {
  TestWorkspace ws;
  offer_mlflow_and_trainer(ws);
  peer(ws, "make_tables");
  ws.write(
      "BUILD.toml",
      table_model("size", "cost") + table_model("cost", "size") +
          target("trial", "torch_train", "data = ':size_data'", "hidden = []") +
          "[best]\nrule = 'sweep'\n"
          "params = { target = ':trial', metric = 'val_loss', method = 'grid', space.lr = [0.001, 0.01] }\n" +
          prediction("best", "predict", "new.csv") + prediction("best", "untidy", "untidy.csv") +
          prediction("best", "open", "open.csv", "decimal = ',', date_order = 'day_first'"));
  ws.build();
  std::string wanted;
  for (const std::string name : {"size", "cost", "best"}) {
    wanted += fmt::format(R"({0} 40 {{"mlbuild_name": "{0}", "mlbuild_run": "{1}", "mlbuild_version": 1}})",
                          name, register_and_export(ws, name));
    wanted += '\n';
  }
  ws.remove(".mlbuild");
  CHECK(peer(ws, "check_tables size cost best") == wanted);
  CHECK_OMITS(ws.read("size-1-mlflow/requirements.txt"), "torch");
}

TEST_CASE("an exported model tells categories apart, and reads months, as torch_predict does") {
  TestWorkspace ws;
  offer_mlflow_and_trainer(ws);
  peer(ws, "make_spellings");
  const auto model = [](const std::string& name, const std::string& params) {
    return target(name + "_data", "table_dataset", "file = 'train.csv'", "label = 'sign', " + params) +
           target(name, "torch_train", fmt::format("data = ':{}_data'", name)) +
           prediction(name, "predict", "new.csv");
  };
  ws.write("BUILD.toml", model("apart", "match_case = true, match_spelling = true, not_missing = ['NA']") +
                             model("merged", "match_case = false, match_spelling = false, missing = ['NA']"));
  ws.build();
  register_and_export(ws, "apart");
  register_and_export(ws, "merged");
  peer(ws, "check_spellings apart merged");
}

TEST_CASE("MLflow loads exported image models, and they answer as torch_predict does") {
  TestWorkspace ws;
  offer_mlflow_and_trainer(ws);
  peer(ws, "make_images");
  struct Network {
    std::string name;
    std::string data;
    std::string params;
  };
  const std::vector<Network> networks{
      {"mlp", "grey", "hidden = [8]"},
      {"cnn", "colour", "model = 'cnn', channels = [4, 6], hidden = [8], batch_size = 4"},
      {"small", "grey", "model = 'resnet18', epochs = 1, batch_size = 4, optimizer = 'sgd', lr = 0.001"},
      {"large", "colour", "model = 'resnet50', epochs = 1, batch_size = 5, optimizer = 'sgd', lr = 0.0001"},
      {"head", "features", "hidden = [8], lr = 0.01"}};
  std::string declarations =
      target("colour", "image_dataset", "images = 'photos/'", "size = 32") +
      target("grey", "image_dataset", "images = 'photos/'", "size = 32, grayscale = true") +
      target("features", "torch_features", "data = ':colour', weights = ':small'", "model = 'resnet18'") +
      prediction("mlp", "digits", "digits.idx");
  for (const Network& network : networks) {
    declarations += target(network.name, "torch_train", "data = ':" + network.data + "'", network.params);
    declarations += prediction(network.name, "predict", "new/");
  }
  ws.write("BUILD.toml", declarations);
  ws.build();
  for (const Network& network : networks) {
    register_and_export(ws, network.name);
    CHECK_MENTIONS(ws.read(network.name + "-1-mlflow/requirements.txt"), "pillow");
  }
  CHECK(peer(ws, "check_images mlp cnn small large head") ==
        "mlp 40 arrays\nmlp 16 files\ncnn 16 files\nsmall 16 files\nlarge 16 files\nhead 16 files\n");
  CHECK_OMITS(ws.read("mlp-1-mlflow/requirements.txt"), "torch");
  CHECK_MENTIONS(ws.read("head-1-mlflow/requirements.txt"), "torch");
}

TEST_CASE("mlflow models serve runs an exported model") {
  TestWorkspace ws;
  offer_mlflow_and_trainer(ws);
  peer(ws, "make_tables");
  ws.write("BUILD.toml", table_model("size", "cost"));
  ws.build({"//:size_predict"});
  register_and_export(ws, "size");

  const std::string port = peer(ws, "print_free_port");
  Session server({"mlflow", "models", "serve", "--model-uri", "size-1-mlflow", "--env-manager", "local",
                  "--host", "127.0.0.1", "--port", port},
                 {ws.top, ws.launch.env});
  server.leader.wait_for("running on http://127.0.0.1:" + port);
  const std::string answers = peer(ws, "check_server size " + port);
  CHECK(answers.starts_with("400 "));
  CHECK_MENTIONS(answers, "the column \"city\" of the training data is absent");
  CHECK_MENTIONS(answers, "size 40 rows");

  CHECK(server.members().size() >= 2);
  server.signal(SIGTERM);
  wait_until("the server and its children to end", [&] { return server.members().empty(); });
  CHECK(ws.shell(fmt::format("(: <>/dev/tcp/127.0.0.1/{}) 2>/dev/null || echo closed", port)) == "closed\n");
}

TEST_CASE("export hands over a version that is an MLflow model, and replaces nothing") {
  const TestWorkspace ws;
  register_script(ws, "ready",
                  "mkdir -p net/metadata && echo outer > net/MLmodel && echo inner > net/metadata/MLmodel && "
                  "echo other > notes");
  const auto answer = nlohmann::json::parse(ws.run({"model", "export", "ready", "--json"}).out);
  CHECK(answer.at("version") == 1);
  CHECK(answer.at("folder") == ws.path("ready-1-mlflow"));
  CHECK(ws.shell("cd ready-1-mlflow && grep -r . | LC_ALL=C sort") ==
        "MLmodel:outer\nmetadata/MLmodel:inner\n");

  ws.write("ready-1-mlflow/MLmodel", "mine");
  ws.shell("mkdir empty && ln -s nowhere link");
  for (const std::string folder : {"ready-1-mlflow", "empty", "link", "BUILD.toml"}) {
    CHECK_MENTIONS(ws.run({"model", "export", "ready@1", "--to", folder}, 1).err, "is there already");
  }
  CHECK(ws.read("ready-1-mlflow/MLmodel") == "mine");
  CHECK(list_folder(ws.path("empty")).empty());

  ws.run({"model", "export", "ready@1", "--to", "deep/below/"});
  CHECK(ws.shell("ls -A deep && cat deep/below/MLmodel") == "below\nouter\n");
  CHECK_MENTIONS(ws.run({"model", "export", "ready@1", "--format", "onnx"}, 2).err, "no format \"onnx\"");
}

TEST_CASE("export refuses what MLflow could not run, and writes nothing") {
  const TestWorkspace ws;
  const auto refusal = [&](const std::string& script) {
    register_script(ws, "odd", script);
    std::string message = ws.run({"model", "export", "odd@latest", "--to", "out/model"}, 1).err;
    CHECK(!ws.exists("out"));
    return message;
  };
  const auto with_card = [](const std::string& card) {
    return "echo 1 > model.safetensors && echo " + shell_word(card) + " > model.json";
  };
  CHECK_MENTIONS(refusal("echo 1 > table.csv"), "odd@1 cannot be exported: it holds no model");
  CHECK_MENTIONS(refusal(with_card(R"({"format_version": 1, "architecture": {"model": "module"} })")),
                 "custom C++ module");
  CHECK_MENTIONS(refusal(with_card(R"({"format_version": 1, "architecture": {"model": "vit"} })")),
                 "\"vit\" is unknown");
  CHECK_MENTIONS(refusal(with_card(R"({"format_version": 2})")), "format version 2");
  CHECK_MENTIONS(refusal(with_card("[")), "model.json is not torch_train's");
  CHECK_MENTIONS(refusal("mkdir a b && touch a/MLmodel b/MLmodel"), "several models, in out/a, out/b");
}

}  // namespace
}  // namespace mlbuild::test
