#include <map>

#include "outside/server.h"
#include "support/metric_history.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

using Values = std::map<std::string, double>;

Report build_script(TestWorkspace& ws, const std::string& script, const std::string& more = {}) {
  offer_python(ws);
  ws.write("train.py", script);
  ws.write("BUILD.toml",
           step("a", "python train.py; : > $OUT",
                "srcs = ['train.py']\nenv = { WANDB_ERROR_REPORTING = 'false', DVC_NO_ANALYTICS = '1', "
                "HF_HUB_OFFLINE = '1', HF_HUB_DISABLE_TELEMETRY = '1' }\n" +
                    more));
  Report report = ws.build();
  CHECK_OMITS(report.err, "metrics were read");
  return report;
}

TEST_CASE("TensorBoard's scalars arrive, as simple values and as tensors") {
  TestWorkspace ws;
  const Report report = build_script(ws, R"(import torch
from tensorboard.summary import Writer
from torch.utils.tensorboard import SummaryWriter
with SummaryWriter() as writer:
    for step in range(3):
        writer.add_scalar("accuracy", [0.1, 0.5, 0.9][step], step * 10)
        writer.add_scalar("stepless", step)
        writer.add_scalar("double", 1 / 3, step, new_style=True, double_precision=True)
        writer.add_scalar("single", 0.7, step, new_style=True)
        writer.add_histogram("weights", torch.arange(9.0), step)
    writer.add_text("note", "text")
    writer.add_image("picture", torch.zeros(3, 4, 4))
    writer.add_hparams({"lr": 0.1}, {"best": 2})
for folder, loss in ("train", 1), ("validation", 2):
    writer = Writer("logs/" + folder)
    writer.add_scalar("loss", loss, 1)
    writer.close())",
                                     "expect.accuracy = '>= 0.9'");
  CHECK(report["//:a"].metrics == Values{{"accuracy", 0.9},
                                         {"best", 2},
                                         {"double", 1.0 / 3},
                                         {"single", 0.7},
                                         {"stepless", 2},
                                         {"train/loss", 1},
                                         {"validation/loss", 2}});
  CHECK(metric_history(ws, "accuracy") == "0:0.1 10:0.5 20:0.9");
  CHECK(metric_history(ws, "stepless") == "-1:0 -1:1 -1:2");
}

TEST_CASE("what the real loggers have flushed is in the lineage while the step runs") {
  TestWorkspace ws;
  const Pause pause;
  offer_python(ws);
  ws.write("train.py", R"(import os, sys, dvclive, mlflow
from lightning.fabric.loggers import CSVLogger
from torch.utils.tensorboard import SummaryWriter
board, table, live = SummaryWriter(), CSVLogger("logs"), dvclive.Live(save_dvc_exp=False, dvcyaml=None)
for step in 1, 2:
    board.add_scalar("board", step, step)
    board.flush()
    table.log_metrics({"table": step, f"column{step}": 0}, step)
    table.save()
    live.step = step
    live.log_metric("live", step)
    mlflow.log_metric("flow", step, step)
    os.system(sys.argv[1]))");
  ws.write("BUILD.toml", step("a", "python train.py " + shell_word(pause.command()) + "; : > $OUT",
                              "srcs = ['train.py']\nenv.DVC_NO_ANALYTICS = '1'"));
  Process build = ws.start({"//:a"});
  for (const std::string history : {"1:1", "1:1 2:2"}) {
    pause.wait_until_reached();
    for (const std::string name : {"board", "table", "live", "flow"}) {
      wait_until(name, [&] { return metric_history(ws, name) == history; });
    }
    pause.release();
  }
  CHECK(build.wait().status == 0);
}

TEST_CASE("TensorBoard's groups of scalars and W&B's named runs stay apart") {
  TestWorkspace ws;
  const Report report = build_script(ws, R"(import wandb
from torch.utils.tensorboard import SummaryWriter
with SummaryWriter() as writer:
    writer.add_scalars("acc", {"top1": 0.5, "top5": 0.75}, 1)
for fold in range(2):
    with wandb.init(name=f"fold_{fold}") as run:
        run.log({"f1": fold})
for attempt in range(2):
    with wandb.init() as run:
        run.log({"loss": attempt}))");
  CHECK(
      report["//:a"].metrics ==
      Values{{"acc_top1/acc", 0.5}, {"acc_top5/acc", 0.75}, {"fold_0/f1", 0}, {"fold_1/f1", 1}, {"loss", 1}});
}

TEST_CASE("MLflow's named runs stay apart, and their parent's metric keeps its name") {
  TestWorkspace ws;
  const Report report = build_script(ws, R"(import mlflow
with mlflow.start_run():
    for fold in range(2):
        with mlflow.start_run(run_name=f"cv-fold-{fold}", nested=True):
            mlflow.log_metrics({"f1": fold, "rows": 5})
            mlflow.log_params({"auc": fold, "depth": 3})
    mlflow.log_metric("f1", 0.5))");
  const std::string lineage = ws.run({"lineage", "//:a"}).out;
  CHECK_MENTIONS(lineage, "cv-fold-0/auc=");
  CHECK_OMITS(lineage, "/depth");
  CHECK(report["//:a"].metrics == Values{{"cv-fold-0/f1", 0},
                                         {"cv-fold-0/rows", 5},
                                         {"cv-fold-1/f1", 1},
                                         {"cv-fold-1/rows", 5},
                                         {"f1", 0.5}});
}

TEST_CASE("MLflow's runs without names stay apart if their params differ") {
  TestWorkspace ws;
  const Report report = build_script(ws, R"(import mlflow
with mlflow.start_run():
    for fold in range(2):
        with mlflow.start_run(nested=True):
            mlflow.log_metric("f1", fold)
            mlflow.log_params({"auc": fold / 3, "depth": 3, "fold": fold})
    mlflow.log_metric("f1", 0.5))");
  CHECK(report["//:a"].metrics == Values{{"f1", 0.5}, {"fold_0/f1", 0}, {"fold_1/f1", 1}});
}

TEST_CASE("a script's own MLflow store gives this step's metrics, and not those that were in it") {
  for (const std::string uri : {"sqlite:///tracking.db", "file:./mlruns"}) {
    INFO(uri);
    TestWorkspace ws;
    offer_python(ws);
    ws.write("train.py", R"(import os, sys
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_ALLOW_FILE_STORE="true")
import mlflow
mlflow.set_tracking_uri(sys.argv[1])
mlflow.set_experiment("own")
with mlflow.start_run():
    mlflow.log_param("depth", 3)
    for step, value in enumerate([float("nan"), 2, 1]):
        mlflow.log_metric(sys.argv[2], value, step=step))");
    ws.shell("python train.py " + uri + " earlier");
    ws.write("BUILD.toml", step("a", "python train.py " + uri + " val/loss; : > $OUT",
                                "may_read = ['.']\nexpect.depth = '== 3'"));
    CHECK(ws.build()["//:a"].metrics == Values{{"depth", 3}, {"val/loss", 1}});
    CHECK(metric_history(ws, "val/loss") == "0:nan 1:2 2:1");
  }
}

TEST_CASE("a script whose MLflow store is out of reach is told so") {
  TestWorkspace ws;
  const Report report = build_script(ws, R"(import mlflow, tempfile
mlflow.set_tracking_uri(f"sqlite:///{tempfile.gettempdir()}/runs.db")
mlflow.log_metric("loss", 1))");
  CHECK_MENTIONS(report.err, "no metrics from MLflow, as its tracking URI");
}

TEST_CASE("Lightning's metrics arrive once, from two loggers") {
  TestWorkspace ws;
  const Report report = build_script(ws, R"(import lightning, torch
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
class Model(lightning.LightningModule):
    def __init__(self, width=1):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(width, 1)
    def training_step(self, batch):
        self.log("train/loss", 4.0 - self.global_step)
        return self.layer(batch).sum()
    def validation_step(self, batch):
        self.log("val/acc", 0.25 * (self.current_epoch + 1))
    def test_step(self, batch):
        self.log("test/acc", 0.75)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
rows = torch.utils.data.DataLoader(torch.ones(2, 1))
trainer = lightning.Trainer(max_epochs=2, log_every_n_steps=1, logger=[CSVLogger("csv"), TensorBoardLogger("tb")])
trainer.fit(Model(), rows, rows)
trainer.test(Model(), rows))");
  CHECK(report["//:a"].metrics == Values{{"test/acc", 0.75}, {"train/loss", 1}, {"val/acc", 0.5}});
  CHECK(metric_history(ws, "train/loss") == "0:4 1:3 2:2 3:1");
  CHECK(metric_history(ws, "val/acc") == "1:0.25 3:0.5");
}

TEST_CASE("a transformers Trainer's metrics arrive once, with an evaluation after its last checkpoint") {
  TestWorkspace ws;
  const Report report = build_script(ws, R"(import itertools, transformers as t
model = t.BertForSequenceClassification(t.BertConfig(
    vocab_size=4, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4))
rows = [{"input_ids": [1, 2], "labels": 1}] * 2
scores = itertools.count(1)
arguments = t.TrainingArguments("runs", max_steps=10, logging_steps=5, save_steps=5, eval_strategy="steps",
                                report_to="tensorboard", use_cpu=True)
trainer = t.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows,
                    compute_metrics=lambda _: {"score": next(scores)})
trainer.train()
trainer.evaluate())");
  Strings names;
  for (const auto& [name, value] : report["//:a"].metrics) {
    names.push_back(name);
  }
  CHECK(join(names, " ") == "eval_loss eval_score grad_norm learning_rate loss train/train_loss");
  CHECK(report["//:a"].metrics.at("eval_score") == 3);
  CHECK(metric_history(ws, "eval_score") == "5:1 10:3");
  CHECK(occurrences(metric_history(ws, "loss"), ":") == 2);
}

TEST_CASE("DVCLive's series and summary arrive") {
  TestWorkspace ws;
  const Report report = build_script(ws, R"(from dvclive import Live
with Live("eval", save_dvc_exp=False) as live:
    for step in range(3):
        live.log_metric("train/loss", 3 - step, timestamp=True)
        live.log_metric("acc", [0.5, 0.75, 0.25][step])
        live.next_step()
    live.log_metric("size", 7, plot=False)
    live.summary["acc"] = 0.75
    live.summary["auc"] = {"test": 0.5})");
  CHECK(report["//:a"].metrics == Values{{"acc", 0.75}, {"auc.test", 0.5}, {"size", 7}, {"train/loss", 1}});
  CHECK(metric_history(ws, "train/loss") == "0:3 1:2 2:1");
  CHECK(metric_history(ws, "acc") == "0:0.5 1:0.75 2:0.25");
}

TEST_CASE("an offline W&B run's history and summary arrive") {
  TestWorkspace ws;
  const Report report = build_script(ws, R"(import wandb
with wandb.init(config={"lr": 0.1}) as run:
    run.define_metric("acc", summary="max")
    for step in range(3):
        run.log({"loss": 3 - step, "acc": 1 / (step + 1), "val": {"f1": step}, "text": "x" * 40000,
                 "gap": 1 if step else float("nan"), "table": wandb.Table(["a"], [[1]])}, step=step * 5)
    run.log({}, commit=True)
    run.summary["acc"] = 1
    run.summary["best"] = {"epoch": 2}
    run.summary["gone"] = 1
    del run.summary["gone"])");
  CHECK(report["//:a"].metrics ==
        Values{{"acc", 1}, {"acc.max", 1}, {"best.epoch", 2}, {"gap", 1}, {"loss", 1}, {"val.f1", 2}});
  CHECK(metric_history(ws, "loss") == "0:3 5:2 10:1");
  CHECK(metric_history(ws, "gap") == "0:nan 5:1 10:1");
}

TEST_CASE(
    "runs sorts and filters on a number logged as an MLflow param, where other runs have it as a metric") {
  TestWorkspace ws;
  offer_python(ws);
  ws.write(
      "BUILD.toml",
      step("a",
           "python -c \"import mlflow; mlflow.log_params({'accuracy': 0.75, 'rate': 1e-05})\"; : > $OUT") +
          step("b", R"(echo '{"accuracy": 0.5}' >> $MLBUILD_METRICS; : > $OUT)") +
          step("c", R"(echo '{"accuracy": 0.9}' >> $MLBUILD_METRICS; : > $OUT)"));
  ws.build();
  const auto labels = [&](Strings arguments) {
    arguments.insert(arguments.begin(), "runs");
    const std::string table = ws.run(arguments).out;
    std::string names;
    for (size_t at = table.find("//:"); at != std::string::npos; at = table.find("//:", at + 1)) {
      names += table[at + 3];
    }
    return names;
  };
  CHECK(labels({"--sort", "accuracy"}) == "cab");
  CHECK(labels({"--sort", "metrics.accuracy"}) == "cb");
  CHECK(labels({"--sort", "accuracy", "--where", "accuracy<0.8", "--limit", "1"}) == "a");
  CHECK(labels({"--sort", "accuracy", "--where", "accuracy>0.6", "--ascending"}) == "ac");
  CHECK(labels({"--sort", "rate", "--where", "rate<0.001"}) == "a");
}

}  // namespace
}  // namespace mlbuild::test
