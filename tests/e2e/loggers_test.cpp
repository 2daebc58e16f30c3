#include <map>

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

TEST_CASE("numbered folders are runs of which the last counts, and named folders go into the name") {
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

TEST_CASE("a logger's file that cannot be read is a notice") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           step("a", logging("logs", "step,loss\\n1,3\\n2,0.") +
                         "seq 99 > events.out.tfevents.1; mkfifo trainer_state.json; : > $OUT"));
  const Report report = ws.build();
  CHECK(report["//:a"].metrics == Values{{"loss", 3}});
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
