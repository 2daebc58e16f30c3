#include "support/pause.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// //:tune sweeps a script whose loss is always its x. With x = 9 it waits after two of its four values.
class MedianSweep : public TestWorkspace {
 public:
  MedianSweep(const std::string& report, const std::string& more) {
    write("fit.sh", "echo step,loss > metrics.csv; : > $OUT\nfor step in 1 2 3 4; do " + report +
                        "\n  if [ $1$step = 92 ]; then " + pause.command() + "; fi\ndone; echo $1 > $OUT\n");
    write("BUILD.toml",
          step("fit", "OUT=$OUT sh fit.sh ${{params.x}}", "params = { x = 9 }\nretries = 1\n" + more) +
              "[tune]\nrule = 'sweep'\nparams = { target = ':fit', metric = 'loss', method = 'grid',"
              " max_parallel = 3, early_stopping = true, space = { x = [2, 3, 4, 9, 1] } }");
  }

  /// Builds, and lets a step that waits go on.
  Report build_to_the_end(Strings arguments) const {
    arguments.emplace_back("--json");
    Process build = start(arguments);
    return Report(pause.finish(build));
  }

  Pause pause;
};

const std::string kLogsRow = "echo $step,$1 >> metrics.csv";

TEST_CASE("a stopped trial leaves no checkpoint for a later build to resume from") {
  const MedianSweep ws(
      "echo $step >> $MLBUILD_CHECKPOINT/steps; wc -l < $MLBUILD_CHECKPOINT/steps; " + kLogsRow,
      "srcs = ['fit.sh']\ncheckpoint = true");
  CHECK(ws.build({"//:tune"}).with_status("stopped") == "tune[trial-4]");
  CHECK(ws.build_to_the_end({"//:fit"}).ran() == "fit");
  CHECK_MENTIONS(ws.run({"logs", "//:fit"}).out, "<began fit>\n1\n2\n");
}

TEST_CASE("the median rule stops a poor trial, which is no result and is not run again") {
  const MedianSweep ws(kLogsRow, "srcs = ['fit.sh']");
  const Report first = ws.build({"//:tune"});
  CHECK(first.starts("fit") == 5);
  CHECK(first.with_status("stopped") == "tune[trial-4]");
  CHECK_MENTIONS(first["//:tune[trial-4]"].reasons, "its best loss is 9, and the median is 3");
  CHECK(ws.output("tune/out") == "1\n");
  CHECK(!ws.exists("mlbuild-out/tune.trials/trial-4/out"));
  CHECK(json_at(ws.run({"runs", "--status", "stopped", "--json"}).out, "/runs/0/metrics/loss") == "9");

  const Report again = ws.build({"//:tune"});
  CHECK(again.starts("fit") == 0);
  CHECK(again["//:tune"].status == "cached");
  CHECK(again["//:tune[trial-4]"].metrics == first["//:tune[trial-4]"].metrics);
  CHECK(ws.build({"//:tune", "-n"}).with_status("stale").empty());

  CHECK(ws.build_to_the_end({"//:fit"}).starts("fit") == 1);
  CHECK(ws.output("fit/out") == "9\n");
}

TEST_CASE("a trial is stopped by what it prints, and runs again after an edit to what it read") {
  const MedianSweep ws("echo loss $1", "may_read = ['**']\nscrape = { loss = 'loss (\\S+)' }");
  CHECK(ws.build({"//:tune"})["//:tune[trial-4]"].metrics.at("loss") == 9);
  ws.write("notes.txt", "");
  CHECK(ws.build({"//:tune"}).starts("fit") == 0);
  ws.write("fit.sh", ws.read("fit.sh") + "true\n");
  CHECK(ws.build({"//:tune"}).starts("fit") == 5);
}

TEST_CASE("a trial that was stopped for rivals that the sweep no longer has runs to its end") {
  const MedianSweep ws(kLogsRow, "srcs = ['fit.sh']");
  ws.build({"//:tune"});
  ws.write("BUILD.toml", replace_all(ws.read("BUILD.toml"), "[2, 3, 4, 9, 1]", "[9, 10]"));
  CHECK(ws.build_to_the_end({"//:tune"}).ran() == "tune tune[trial-1-full] tune[trial-2]");
  CHECK(ws.output("tune/out") == "9\n");
  CHECK(ws.build({"//:tune"}).starts("fit") == 0);
}

TEST_CASE("the median rule refuses a template that is not cached") {
  const MedianSweep ws(kLogsRow, "cache = false");
  CHECK_MENTIONS(ws.run({"//:tune"}, 2).err, "remove cache = false");
}

}  // namespace
}  // namespace mlbuild::test
