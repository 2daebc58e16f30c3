#include "support/workspace.h"

namespace mlbuild::test {

TEST_CASE("an AI Platform config becomes a sweep that finds the best trial") {
  const TestWorkspace ws;
  ws.need_program("python3");
  ws.write("offset.txt", "100");
  ws.write("trainer/__init__.py", "");
  ws.write("trainer/task.py", R"(import argparse, json, os
parser = argparse.ArgumentParser()
for name, kind in {"layers": int, "batch.size": int, "kind": str, "offset": str, "job-dir": str}.items():
    parser.add_argument("--" + name, type=kind, required=True)
given = vars(parser.parse_args())
score = int(open(given["offset"]).read()) + given["layers"] * given["batch.size"] + len(given["kind"])
open(given["job_dir"] + "/kind", "w").write(given["kind"])
open(os.environ["MLBUILD_METRICS"], "a").write(json.dumps({"score": score}) + "\n")
)");
  ws.write("config.yaml", R"(trainingInput:
  scaleTier: BASIC
  args: [--offset=offset.txt]
  hyperparameters:
    goal: MAXIMIZE
    hyperparameterMetricTag: score
    algorithm: GRID_SEARCH
    maxTrials: 8
    maxParallelTrials: 2
    enableTrialEarlyStopping: True
    params:
    - {parameterName: layers, type: INTEGER, minValue: 1, maxValue: 2}
    - {parameterName: batch.size, type: DISCRETE, discreteValues: [8, 16]}
    - {parameterName: kind, type: CATEGORICAL, categoricalValues: [1, "$(a) b"]}
)");
  const std::string said = ws.run({"import", "config.yaml"}).out;
  CHECK_MENTIONS(said, "config.yaml:2:14: \"scaleTier\" is left out");
  CHECK_MENTIONS(ws.read("BUILD.toml"), "early_stopping = true");
  CHECK(ws.build({"//:tune"})["//:tune"].metrics.at("score") == 138);
  CHECK(ws.output("tune/job/kind") == "$(a) b");
}

TEST_CASE("ranges keep their type and scale, in either spelling of the keys") {
  const TestWorkspace ws;
  ws.write("config.json", R"({"training_input": {"python_module": "mine.run",
    "master_config": {"image_uri": "example.org/train:1", "accelerator_config": {"count": "2"}},
    "hyperparameters": {"goal": "MINIMIZE", "params": [
      {"parameter_name": "lr", "type": "DOUBLE", "min_value": 1e-4, "max_value": 1, "scale_type": "UNIT_LOG_SCALE"}]}}})");
  const std::string toml = ws.run({"import", "config.json", "--print"}).out;
  CHECK_MENTIONS(toml, "lr = { min = 0.0001, max = 1.0, scale = \"log\" }");
  CHECK_MENTIONS(toml, "goal = \"minimize\"");
  CHECK_MENTIONS(toml, "metric = \"training/hptuning/metric\"");
  CHECK_MENTIONS(toml, "environment = { image = \"example.org/train:1\" }\nresources = { gpus = 2 }");
  CHECK_MENTIONS(toml, "the module \"mine.run\" is not beside this file");
}

TEST_CASE("several machines and a reverse log scale fail the imported targets") {
  const TestWorkspace ws;
  ws.write("config.yaml", R"(trainingInput:
  workerCount: 2
  hyperparameters:
    params: [{parameterName: x, type: DOUBLE, minValue: 1, maxValue: 2, scaleType: UNIT_REVERSE_LOG_SCALE}]
)");
  ws.run({"import", "config.yaml"});
  CHECK_MENTIONS(ws.build({"//:train"}, 1).err, "several machines");
  CHECK_MENTIONS(ws.run({"//:tune"}, 2).err, "unknown scale \"reverse_log\"");
}

TEST_CASE("a bad hyperparameter is refused with its place and cause") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"type: DOUBEL", "did you mean \"DOUBLE\"?"},
      {"type: DOUBLE, minValue: 1", "config.yaml:3:5: error: this needs `maxValue`"},
      {"type: DOUBLE, minValue: 2, maxValue: 1", "is above maxValue"},
      {"type: DOUBLE, minValue: '0,5', maxValue: 1", "must be a number"},
      {"type: DOUBLE, minValue: 0, maxValue: 1, scaleType: UNIT_LOG_SCALE", "above zero"},
      {"type: INTEGER, minValue: 0.5, maxValue: 1", "whole number"},
      {"type: DISCRETE, discreteValues: []", "is empty"},
  };
  const TestWorkspace ws;
  for (const auto& [keys, cause] : cases) {
    ws.write("config.yaml", "hyperparameters:\n  params:\n  - {parameterName: x, " + keys + "}\n");
    CHECK_MENTIONS(ws.run({"import", "config.yaml"}, 2).err, cause);
  }
}

}  // namespace mlbuild::test
