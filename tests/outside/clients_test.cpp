#include "outside/server.h"

namespace mlbuild::test {
namespace {

TEST_CASE("an MLflow script runs unchanged, and its metrics, params and model arrive") {
  TestWorkspace ws;
  offer_python(ws);
  ws.write("train.py", R"(import shutil, sys, mlflow, mlflow.pytorch, torch
model = torch.nn.Linear(1, 1)
torch.nn.init.constant_(model.weight, 2); torch.nn.init.zeros_(model.bias)
with mlflow.start_run():
    mlflow.log_param("optimizer", "sgd")
    for epoch in range(3):
        mlflow.log_metrics({"loss": 3.0 - epoch}, step=epoch)
    mlflow.log_metric("size", 7)
    open("notes.txt", "w").write("kept"); mlflow.log_artifact("notes.txt")
shutil.rmtree(sys.argv[1])
mlflow.pytorch.save_model(model, sys.argv[1], pip_requirements=[]))");
  ws.write("test.py",
           "import sys, mlflow.pytorch, torch\nmlflow.log_param('accuracy', "
           "mlflow.pytorch.load_model(sys.argv[1])(torch.tensor([0.25])).item())");
  ws.write("BUILD.toml", R"([train]
srcs = ["train.py"]
outputs = { model = "model/", artifacts = "artifacts/" }
command = "python train.py ${{outputs.model}}"
[test]
srcs = ["test.py"]
inputs.model = ":train#model"
expect.accuracy = "== 0.5"
command = "python test.py ${{inputs.model}}")");
  const Report report = ws.build();
  CHECK(report["//:train"].metrics == std::map<std::string, double>{{"loss", 1}, {"size", 7}});
  CHECK(ws.output("train/artifacts/notes.txt") == "kept");
  CHECK_MENTIONS(ws.run({"lineage", "//:train"}).out, "optimizer=\"sgd\"");
  ws.write("ask.py",
           "import sqlite3\nprint(sqlite3.connect('.mlbuild/lineage.db').execute('select step, value from "
           "metric_history where name = ?', ['loss']).fetchall())");
  CHECK(ws.shell("python ask.py") == "[(0, 3.0), (1, 2.0), (2, 1.0)]\n");
  CHECK(ws.ran() == "");
}

TEST_CASE("MLflow's artifacts are kept without an output, and params from a private file stay here") {
  TestWorkspace ws;
  offer_python(ws);
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.write("local.json", R"({"customer": "private-name", "depth": 3})", 0600);
  ws.write("t.py", R"(import json, mlflow
mlflow.log_params({**json.load(open("local.json")), "kind": "open-name", "password": "made-" + "up-word"})
mlflow.log_text("kept", "plots/a.txt"))");
  ws.write("BUILD.toml", step("a", "python t.py; echo > $OUT", "may_read = ['.']"));
  ws.build();
  ws.run({"report"});
  CHECK(ws.shell("grep -rl -e private-name -e made-up-word ../cache *.html || true") == "");
  CHECK_MENTIONS(ws.read("mlbuild-report.html"), "open-name");
  ws.run({"get", "//:a", "--to", "../got"});
  CHECK(ws.read("../got/artifacts/plots/a.txt") == "kept");
}

TEST_CASE(
    "several MLflow runs keep their artifacts apart, from any folder, and the last one's metrics count") {
  TestWorkspace ws;
  offer_python(ws);
  ws.write("src/folds.py", R"(import mlflow
for fold, steps in enumerate([3, 2]):
    with mlflow.start_run():
        mlflow.log_text(str(fold), "plots/fold.txt")
        for step in range(steps):
            mlflow.log_metric("score", fold * 10 + step, step=step)
        if fold:
            mlflow.pyfunc.log_model(name="net", python_model=lambda model_input: model_input, pip_requirements=[]))");
  ws.write("BUILD.toml",
           "[fit]\nsrcs = ['src/']\noutputs.artifacts = 'artifacts/'\ncommand = 'cd src; python folds.py'");
  const Report report = ws.build();
  CHECK(report["//:fit"].metrics.at("score") == 11);
  CHECK_MENTIONS(report.err, "made 2 MLflow runs");
  CHECK(ws.shell("cat mlbuild-out/fit/artifacts/run-?/plots/fold.txt") == "01");
  CHECK(ws.exists("mlbuild-out/fit/artifacts/models/net/MLmodel"));
}

TEST_CASE("hypertune's metric drives a sweep") {
  TestWorkspace ws;
  offer_python(ws);
  ws.write("task.py", R"(import sys, hypertune
reporter = hypertune.HyperTune()
for step in range(150):
    reporter.report_hyperparameter_tuning_metric("score", step - abs(int(sys.argv[1]) - 2), step))");
  ws.write("BUILD.toml", step("fit", "python task.py ${{params.x}}; echo ${{params.x}} > $OUT",
                              "srcs = ['task.py']\nparams.x = 0") +
                             "[tune]\nrule = 'sweep'\nparams = { target = ':fit', metric = 'score', goal = "
                             "'maximize', space = { x = [1, 2, 3] } }");
  CHECK(ws.build()["//:tune"].metrics == std::map<std::string, double>{{"score", 149}});
  CHECK(ws.output("tune/out") == "2\n");
}

TEST_CASE("python_function calls train, and takes its artifact and metrics") {
  const TestWorkspace ws;
  ws.need_program("python3");
  ws.write("data.txt", "rows");
  ws.write("helper.py", "WORD = 'trained on '");
  ws.write("model.py", R"(import helper
def train(training_data, parameters, context):
    open("model.txt", "w").write(helper.WORD + open(training_data).read())
    return {"artifact": "model.txt", "metrics": {"loss": [3, 2, parameters["last"]], "cpus": context.cpus}})");
  ws.write(
      "BUILD.toml",
      "[fit]\nrule = 'python_function'\nsrcs = ['*.py']\ninputs.training_data = 'data.txt'\nparams.last = 1");
  CHECK(ws.build({"--set", ":fit.last=0.5"})["//:fit"].metrics ==
        std::map<std::string, double>{{"cpus", 1}, {"loss", 0.5}});
  CHECK(ws.output("fit/artifact/model.txt") == "trained on rows");
  ws.write("model.py", "def train(*given): return 3");
  CHECK_MENTIONS(ws.build({}, 1).err, "must return a dict");
  ws.write("model.py", "def train(*given): return {'artifacts': 'model.py', 'metrics': {}}");
  CHECK_MENTIONS(ws.build({}, 1).err, "the keys are");
  ws.write("model.py", "");
  CHECK_MENTIONS(ws.build({}, 1).err, "none does");
}

TEST_CASE("SLSA provenance is valid for in-toto's own library, and has SHA-256 for all that went in") {
  TestWorkspace ws;
  ws.write("raw/rows.csv", "1,2\n");
  ws.write("fit.sh", "cat; echo fitted");
  ws.write(
      "BUILD.toml",
      step("clean", "cat ${{inputs.raw}}/* ${{inputs.raw}}/* > $OUT", "inputs.raw = 'raw/'") +
          step("fit", "sh fit.sh < ${{inputs.data}} > $OUT", "srcs = ['fit.sh']\ninputs.data = ':clean'"));
  ws.build();
  const std::string statement = ws.run({"lineage", "mlbuild-out/fit/out", "--format", "slsa"}).out;
  const auto sha256 = [&](const std::string& file) { return ws.shell("sha256sum " + file).substr(0, 64); };
  CHECK(json_at(statement, "/subject/0/digest/sha256") == sha256("mlbuild-out/fit/out"));
  for (const char* file : {"raw/rows.csv", "fit.sh", "mlbuild-out/clean/out"}) {
    CHECK_MENTIONS(json_at(statement, "/predicate/buildDefinition/resolvedDependencies"), sha256(file));
  }
  offer_python(ws);
  ws.write("statement.json", statement);
  ws.write("validate.py", R"(import json
from google.protobuf import json_format
from in_toto_attestation.predicates.provenance.v1.provenance_pb2 import Provenance
from in_toto_attestation.v1 import resource_descriptor, statement, statement_pb2
text = open("statement.json").read()
statement.Statement.copy_from_pb(json_format.Parse(text, statement_pb2.Statement())).validate()
for one in json_format.ParseDict(json.loads(text)["predicate"], Provenance()).build_definition.resolved_dependencies:
    resource_descriptor.ResourceDescriptor.copy_from_pb(one).validate()
    print("valid"))");
  CHECK(occurrences(ws.shell("python validate.py"), "valid") == 3);
}

}  // namespace
}  // namespace mlbuild::test
