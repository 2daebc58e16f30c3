#include <fmt/format.h>

#include <map>

#include "action/run_record.h"
#include "base/encoding.h"
#include "os/fs/files.h"
#include "support/metric_history.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

using Values = std::map<std::string, double>;

/// A command that writes a metrics.csv.
std::string logging(const std::string& folder, const std::string& rows) {
  return "mkdir -p " + folder + "; printf \"" + rows + "\" > " + folder + "/metrics.csv; ";
}

TEST_CASE("a logger's file among the sources or inputs is not read, nor is a copy of an input") {
  const TestWorkspace ws;
  ws.write("old/metrics.csv", "step,old\n1,1\n");
  ws.write("BUILD.toml", "[fit]\noutputs.model = 'model/'\ncommand = " +
                             quote(logging("${{outputs.model}}/logs", "step,loss\\n1,2\\n")) + "\n" +
                             step("pack", "cp -r model copy; ln -s old/metrics.csv metrics.csv; : > $OUT",
                                  "srcs = ['old/']\ninputs.model = { from = ':fit', at = 'model' }"));
  const Report report = ws.build();
  CHECK(report["//:fit"].metrics == Values{{"loss", 2}});
  CHECK(report["//:pack"].metrics.empty());
}

TEST_CASE("of a logger's numbered runs the last counts, and other folders go into the name") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", logging("logs/version_10", "epoch,step,loss\\n0,5,4\\n") +
                                       logging("logs/version_9", "step,loss,size\\n5,3,7\\n6,2,\\n") +
                                       "cp -r logs backup; " + logging("tb/train/csv", "step,f1\\n1,1\\n") +
                                       logging("tb/val/csv", "step,f1\\n1,0.5\\n") + ": > $OUT"));
  const Report report = ws.build();
  CHECK(report["//:a"].metrics == Values{{"loss", 4}, {"size", 7}, {"train/f1", 1}, {"val/f1", 0.5}});
  CHECK_MENTIONS(report.err, "logged \"loss\" in several runs");
  CHECK(metric_history(ws, "loss") == "5:4");
}

TEST_CASE("folders that the script numbered are different metrics, and times are repeats") {
  const auto metrics_in = [](const std::string& first, const std::string& second,
                             const std::string& value = "2") {
    const TestWorkspace ws;
    ws.write("BUILD.toml", step("a", logging(first, "step,f1\\n1,1\\n") +
                                         logging(second, "step,f1\\n1," + value + "\\n") + ": > $OUT"));
    return ws.build()["//:a"].metrics;
  };
  CHECK(metrics_in("runs/top1", "runs/top5") == Values{{"top1/f1", 1}, {"top5/f1", 2}});
  CHECK(metrics_in("runs/0", "runs/1") == Values{{"0/f1", 1}, {"1/f1", 2}});
  CHECK(metrics_in("seed_1700000001", "seed_1700000002") ==
        Values{{"seed_1700000001/f1", 1}, {"seed_1700000002/f1", 2}});
  CHECK(metrics_in("2024-01-01", "2024-02-01") == Values{{"2024-01-01/f1", 1}, {"2024-02-01/f1", 2}});
  CHECK(metrics_in("lr/0.001", "lr/0.01") == Values{{"0.001/f1", 1}, {"0.01/f1", 2}});
  CHECK(metrics_in("fold_0", "fold_1", "1") == Values{{"fold_0/f1", 1}, {"fold_1/f1", 1}});
  CHECK(metrics_in("fold_0/csv/version_0", "fold_1/csv/version_1") ==
        Values{{"fold_0/f1", 1}, {"fold_1/f1", 2}});
  CHECK(metrics_in("runs/Jan02_09-11-33_host-seed1", "runs/Jan02_09-12-00_host-seed2") ==
        Values{{"host-seed1/f1", 1}, {"host-seed2/f1", 2}});
  CHECK(metrics_in("runs/Jan02_09-11-33_gpu7", "runs/Jan02_09-12-00_gpu7") == Values{{"f1", 2}});
  CHECK(metrics_in("logs/20270102-091133", "logs/20270102-091200") == Values{{"f1", 2}});
  CHECK(metrics_in("outputs/2027-01-02/23-59-59", "outputs/2027-01-03/00-00-10") == Values{{"f1", 2}});
  CHECK(metrics_in("runs/1798881093.25", "runs/1798881094.125") == Values{{"f1", 2}});
}

TEST_CASE("the rows of a metrics.csv that a column tells apart are different metrics") {
  const auto metrics_of = [](const std::string& table) {
    const TestWorkspace ws;
    ws.write("BUILD.toml", step("a", logging("logs", table) + ": > $OUT"));
    return ws.build()["//:a"].metrics;
  };
  CHECK(metrics_of("epoch,mode,acc\\n1,val,1\\n2,train,2\\n") == Values{{"val/acc", 1}, {"train/acc", 2}});
  CHECK(metrics_of("epoch,net,best,acc\\n1,big,yes,1\\n1,small,no,2\\n") ==
        Values{{"big/acc", 1}, {"small/acc", 2}});
  CHECK(metrics_of("epoch,best,acc\\n1,yes,1\\n2,no,2\\n") == Values{{"acc", 2}});
  CHECK(metrics_of("epoch,time,acc\\n1,09:00,1\\n1,09:01,2\\n") == Values{{"acc", 2}});
}

TEST_CASE("a result of a version that merged folds is served only if it has none") {
  const TestWorkspace ws;
  const auto fitting = [](const std::string& name, const std::string& command) {
    return fmt::format("[{}]\noutputs = {{ logs = 'logs/' }}\ncommand = \'\'\'{} true\'\'\'\n", name,
                       command);
  };
  ws.write("BUILD.toml",
           fitting("folds", logging("logs/fold_0", "f1\\n1\\n") + logging("logs/fold_1", "f1\\n2\\n")) +
               fitting("rows", logging("logs", "epoch,fold,f1\\n1,0,1\\n1,1,2\\n")) +
               fitting("repeats",
                       logging("logs/version_0", "f1\\n1\\n") + logging("logs/version_1", "f1\\n2\\n")) +
               fitting("splits", logging("logs/train", "f1\\n1\\n") + logging("logs/val", "f1\\n2\\n")));
  ws.build();
  ws.remove(".mlbuild/targets");
  for (const std::string& file : files_below(ws.path(".mlbuild/store/results"))) {
    auto records = unseal<std::vector<RunRecord>>(ws.read(".mlbuild/store/results/" + file)).value();
    records.at(0).result.keeps_folds_apart = false;
    ws.write(".mlbuild/store/results/" + file, seal(records));
  }
  const Report report = ws.build();
  CHECK(report.ran() == "folds rows");
  CHECK_MENTIONS(report["//:folds"].reasons, "several folds");
  CHECK(ws.ran() == "");
}

TEST_CASE("a gate on a metric that several folds have names them") {
  const TestWorkspace ws;
  for (const std::string& command : {logging("fold_0", "f1\\n0.2\\n") + logging("fold_1", "f1\\n0.95\\n"),
                                     logging("logs", "fold,seed,epoch,f1\\n0,7,1,0.2\\n1,7,1,0.95\\n")}) {
    ws.write("BUILD.toml", step("a", command + ": > $OUT", "expect.f1 = '> 0.9'"));
    const TargetReport report = ws.build({}, 1)["//:a"];
    CHECK_MENTIONS(report.error, R"("fold_0/f1", "fold_1/f1")");
    CHECK(report.metrics.at("fold_0/f1") == 0.2);
  }
}

TEST_CASE("a DVCLive metric arrives once, whether its header has all of its name or the last part") {
  for (const std::string header : {"train/loss", "loss"}) {
    const TestWorkspace ws;
    ws.write("BUILD.toml",
             step("a", "mkdir -p dvclive/plots/metrics/train; printf 'step\\t" + header +
                           "\\n0\\t3\\n1\\t2\\n' > dvclive/plots/metrics/train/loss.tsv; " +
                           R"(echo '{"train": {"loss": 2}, "step": 1}' > dvclive/metrics.json; : > $OUT)"));
    CHECK(ws.build()["//:a"].metrics == Values{{"train/loss", 2}});
    CHECK(metric_history(ws, "train/loss") == "0:3 1:2");
  }
}

TEST_CASE("a logger hides neither a reported metric nor a param") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a",
                              logging("logs", "step,loss,lr,val/f1\\n1,3,0.5,1\\n2,2,0,1\\n") +
                                  R"(echo '{"loss": 9, "val": {"f1": 0}}' >> $MLBUILD_METRICS; : > $OUT)",
                              "params.lr = 0.5\nexpect.loss = '== 9'"));
  CHECK(ws.build()["//:a"].metrics == Values{{"loss", 9}, {"val.f1", 0}});
  CHECK(metric_history(ws, "loss") == "-1:9");
  CHECK(metric_history(ws, "lr") == "1:0.5 2:0");
  CHECK_MENTIONS(ws.run({"runs", "--where", "lr=0.5"}).out, "//:a");
}

TEST_CASE("a run that continues another ends with its own logger's value") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a",
                              logging("logs", "step,seen\\n${{params.epochs}},${{params.epochs}}\\n") +
                                  ": > $MLBUILD_CHECKPOINT/state; : > $OUT",
                              "params.epochs = 1\ncheckpoint = { grows = 'epochs' }"));
  ws.build();
  CHECK(ws.build({"--set", ":a.epochs=2"})["//:a"].metrics == Values{{"seen", 2}});
  CHECK(metric_history(ws, "seen") == "1:1 2:2");
}

TEST_CASE("a logger's file that cannot be read to its end gives a notice, a history and no final value") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           step("a", logging("logs", "step,loss\\n1,3\\n2,0.") +
                         "seq 99 > events.out.tfevents.1; mkfifo trainer_state.json; : > $OUT"));
  const Report report = ws.build();
  CHECK(report["//:a"].metrics.empty());
  CHECK(metric_history(ws, "loss") == "1:3");
  CHECK_MENTIONS(report.err, "no metrics were read from events.out.tfevents.1");
  CHECK_MENTIONS(report.err, "not all metrics were read from logs/metrics.csv: row 3");
}

TEST_CASE("scrape keeps every match as a history, for a run and for a hit") {
  const TestWorkspace ws;
  const std::string command =
      R"(printf 'loss=%s\n' 3 x 2 1; echo '{"step": 7, "loss": 8}' >> $MLBUILD_METRICS; : > $OUT)";
  ws.write("BUILD.toml", step("a", command, R"(scrape.loss = 'loss=(\S+)')"));
  ws.build();
  CHECK(metric_history(ws, "loss") == "0:3 1:2 2:1");

  ws.shell("rm .mlbuild/lineage.db*");
  ws.write("BUILD.toml", step("a", command, R"(scrape.other = 'loss=([12])')"));
  CHECK(ws.ran() == "");
  CHECK(metric_history(ws, "other") == "0:2 1:1");
  CHECK(metric_history(ws, "loss") == "7:8");
}

}  // namespace
}  // namespace mlbuild::test
