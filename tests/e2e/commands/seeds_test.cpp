#include <cmath>

#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// //:train makes the number `lr + seed / 100 + data`, and //:test reports that as its accuracy.
class Seeded : public TestWorkspace {
 public:
  explicit Seeded(const std::string& more = "") {
    write("data", "0");
    write("fit.awk", "{ print lr + seed / 100 + $1 }");
    declare(more);
  }

  void declare(const std::string& more) const {
    write(
        "BUILD.toml",
        step("train", R"(awk -v lr=${{params.lr}} -v seed=$SEED -f fit.awk data > $OUT
                           echo "{\"accuracy\": $(cat $OUT)}" >> $MLBUILD_METRICS)",
             "srcs = ['fit.awk', 'data']\nparams = { lr = 0.1, seed = 1 }\n"
             "env = { SEED = '${{params.seed}}' }\n" +
                 more) +
            step("test", R"(echo "{\"accuracy\": $(cat ${{inputs.model}})}" | tee $OUT >> $MLBUILD_METRICS)",
                 "inputs = { model = ':train' }"));
  }

  void try_seeds(const std::string& lr, const Strings& seeds = {"1", "2", "3"}) const {
    for (const std::string& seed : seeds) {
      build({"//:test", "--set", "//:train.lr=" + lr, "--set", "//:train.seed=" + seed});
    }
  }

  std::string over_seed(const std::string& label, const std::string& option = "--json") const {
    return run({"runs", label, "--over", "seed", option}).out;
  }
};

bool figure_is(const std::string& json, const std::string& pointer, double expected) {
  INFO(pointer << " in " << json);
  const std::string text = json_at(json, pointer);
  REQUIRE(!text.empty());
  return std::abs(std::stod(text) - expected) < 1e-6;
}

TEST_CASE("runs --over averages a target and the test after it, and says which groups are tied") {
  const Seeded ws;
  for (const char* lr : {"0.1", "0.5", "0.501"}) {
    ws.try_seeds(lr);
  }
  for (const char* label : {"//:train", "//:test"}) {
    INFO(label);
    const std::string json = ws.over_seed(label);
    CHECK(json_at(json, "/groups/3").empty());
    CHECK(json_at(json, "/groups/0/metrics/accuracy/rank") == "best");
    CHECK(json_at(json, "/groups/1/metrics/accuracy/rank") == "tied");
    CHECK(json_at(json, "/groups/2/metrics/accuracy/rank") == "worse");
    CHECK(json_at(json, "/groups/2/params") == R"({"lr":0.1})");
    CHECK(figure_is(json, "/groups/2/metrics/accuracy/mean", 0.12));
    CHECK(figure_is(json, "/groups/2/metrics/accuracy/sd", 0.01));
    CHECK(figure_is(json, "/groups/2/metrics/accuracy/low", 0.0951586));
    CHECK(figure_is(json, "/groups/2/metrics/accuracy/high", 0.1448414));
  }
  const std::string table = ws.over_seed("//:test", "--limit=1");
  CHECK_MENTIONS(table, "1 tied group cannot be told from the best");
  CHECK_OMITS(table, "CODE+DATA");
  CHECK_MENTIONS(ws.over_seed("//:test", "--csv"), "//:test,1,accuracy,3,0.12");
  CHECK_MENTIONS(ws.run({"runs", "//:test"}).out, "//:train.lr=0.501 //:train.seed=3");
  CHECK_OMITS(ws.run({"runs"}).out, "CODE+DATA");

  // A seed that ran twice counts once.
  ws.build({"//:train", "--force"});
  CHECK(json_at(ws.over_seed("//:train"), "/groups/2/metrics/accuracy/count") == "3");

  CHECK_MENTIONS(ws.run({"runs", "--over", "sede"}, 2).err, "seed");
  CHECK_MENTIONS(ws.run({"runs", "--over", "seed", "--sort", "lr"}, 2).err, "takes a metric");
}

TEST_CASE("runs on different code or data are not pooled, and every list of them shows it") {
  const Seeded ws;
  ws.try_seeds("0.1", {"1", "2"});
  ws.write("fit.awk", "{ print lr + seed / 10 + $1 }");
  ws.try_seeds("0.1", {"3", "4"});
  ws.write("data", "1");
  ws.try_seeds("0.1", {"5", "6"});
  for (const char* label : {"//:train", "//:test"}) {
    INFO(label);
    const std::string json = ws.over_seed(label);
    CHECK(figure_is(json, "/groups/0/metrics/accuracy/mean", 1.65));
    CHECK(figure_is(json, "/groups/1/metrics/accuracy/mean", 0.45));
    CHECK(figure_is(json, "/groups/2/metrics/accuracy/mean", 0.115));
    CHECK(json_at(json, "/groups/0/code_data") == "3");
    for (const std::string& table : {ws.run({"runs", label}).out, ws.over_seed(label, "--ascending")}) {
      CHECK_MENTIONS(table, "CODE+DATA");
      CHECK_MENTIONS(table, " v3 ");
      CHECK_MENTIONS(table, "different code or data; see `mlbuild compare");
    }
    CHECK_MENTIONS(ws.run({"runs", label, "--csv"}).out, "metrics.accuracy,code_data\r\n");
  }
  ws.run({"report", "-o", "page.html"});
  CHECK_MENTIONS(ws.read("page.html"), R"("versions":[[1,1],)");
}

TEST_CASE("a flag that comes with a new param is not other code, but passing an old param is") {
  const TestWorkspace ws;
  const auto table_after = [&](const std::string& flags, const std::string& params) {
    ws.write("BUILD.toml", step("a", "echo > $OUT" + flags, "params = { " + params + " }"));
    ws.build();
    return ws.run({"runs"}).out;
  };
  table_after("", "lr = 1");
  CHECK_OMITS(table_after(" --wd ${{params.wd}} +y=${{params.y}}", "lr = 1, wd = 2, y = 3"), "CODE+DATA");
  CHECK_MENTIONS(table_after(" --lr ${{params.lr}}", "lr = 1"), "CODE+DATA");
}

TEST_CASE("a seed in a params file is averaged over, and a metric of no known direction has no best") {
  const TestWorkspace ws;
  ws.write("fit.sh", R"sh(echo "{\"fid\": $(sed 's/.*: //' p.yaml | tr -d '\n')}" >> $MLBUILD_METRICS)sh");
  ws.write("BUILD.toml", step("a", "sh fit.sh > $OUT", "may_read = ['.']\nparams_from = ['p.yaml']"));
  for (const char* params :
       {"size: 1\nseed: 1\n", "size: 1\nseed: 2\n", "size: 9\nseed: 1\n", "size: 9\nseed: 2\n"}) {
    ws.write("p.yaml", params);
    ws.build();
  }
  const std::string json = ws.run({"runs", "--over", "seed", "--json"}).out;
  CHECK(figure_is(json, "/groups/0/metrics/fid/mean", 91.5));
  CHECK(json_at(json, "/groups/0/metrics/fid/rank") == "highest");
  CHECK(json_at(json, "/groups/1/metrics/fid/rank") == "lower");
  CHECK(json_at(json, "/groups/1/code_data") == "1");
}

TEST_CASE("a gate on a mean judges the whole matrix, and holds back what reads any member") {
  const Seeded ws;
  const auto declare = [&](const std::string& limit) {
    ws.declare("matrix = { seed = [1, 2, 6] }\nexpect = { 'mean(accuracy)' = '" + limit + "' }");
    ws.write("BUILD.toml", ws.read("BUILD.toml") + step("use", "cat ${{inputs.model}} > $OUT",
                                                        "inputs = { model = ':train[seed=6]' }"));
  };
  declare(">= 0.14");
  const Report missed = ws.build({"//:use", "--summary", "summary.md"}, 1);
  CHECK(missed.starts("train") == 3);
  CHECK(missed["//:use"].status == "skipped");
  CHECK_MENTIONS(missed["//:train[seed=6]"].error, "expected mean(accuracy) >= 0.14, but it is 0.13");
  CHECK_MENTIONS(ws.read("summary.md"), "**missed**");
  ws.run({"model", "register", "//:train[seed=6]", "best"}, 1);
  ws.run({"model", "register", "1", "best"}, 1);

  declare(">= 0.125");
  const Report passed = ws.build({"//:use"});
  CHECK(passed.ran() == "use");
  CHECK(std::abs(passed["//:train[seed=1]"].metrics.at("mean(accuracy)") - 0.13) < 1e-9);
  ws.run({"model", "register", "//:train[seed=6]", "best"});

  ws.declare("expect = { 'mean(accuracy)' = '> 0' }");
  CHECK_MENTIONS(ws.build({"//:train"}, 1)["//:train"].error, "matrix");
}

TEST_CASE("a sweep of a matrix chooses by the mean of its members") {
  const TestWorkspace ws;
  // The lowest single loss is that of x = 1, and the lowest mean that of x = 2. One seed of x = 3 fails.
  ws.write("losses", "1 1 0\n1 2 9\n2 1 3\n2 2 4\n3 1 1\n");
  const std::string declarations =
      step("fit", R"(loss=$(grep '^${{params.x}} ${{params.seed}}' losses); echo "$loss" > $OUT
                     echo "{\"loss\": ${loss##* }}" >> $MLBUILD_METRICS)",
           "srcs = ['losses']\nparams = { x = 0, seed = 0 }\nmatrix = { seed = [1, 2] }") +
      "[tune]\nrule = 'sweep'\n[tune.params]\ntarget = ':fit'\nmetric = 'loss'\nmethod = 'grid'\n";
  ws.write("BUILD.toml", declarations + "space = { x = [1, 2, 3] }");
  const Report report = ws.build();
  CHECK(report.starts("fit") == 6);
  CHECK(report["//:tune"].metrics.at("mean(loss)") == 3.5);
  CHECK(ws.output("tune/out") == "2 1 3\n");
  CHECK(ws.build().starts("fit") == 1);
  CHECK(figure_is(ws.run({"runs", "//:tune", "--over", "seed", "--json"}).out, "/groups/1/metrics/loss/mean",
                  3.5));

  ws.write("BUILD.toml", declarations + "space = { seed = [1, 2, 3] }");
  CHECK_MENTIONS(ws.run({"//:tune"}, 2).err, "which the target's matrix varies");
}

}  // namespace
}  // namespace mlbuild::test
