#include "support/workspace.h"

namespace mlbuild::test {
namespace {

const std::string kGridPipeline =
    step("data", "echo d > $OUT") +
    step("fit", "test ${{params.lr}} != 9; echo $(cat ${{inputs.d}}) ${{params.lr}} > $OUT",
         "inputs.d = ':data'\nparams.lr = 1") +
    step("test", "echo $(cat ${{inputs.m}}) ${{params.k}} > $OUT", "inputs.m = ':fit'\nparams.k = 'a'");

size_t count_of_runs(const TestWorkspace& ws, Strings arguments) {
  arguments.insert(arguments.begin(), {"runs", "--json"});
  return occurrences(ws.run(arguments).out, "\"label\"");
}

TEST_CASE("a grid runs what its combinations share once, and leaves mlbuild-out alone") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", kGridPipeline);
  ws.build();
  const Strings grid{":test", "--grid", "lr=1,2", "--grid", "k=a,'b,c'", "--experiment", "g"};
  const Report report = ws.build(grid);
  CHECK(report.ran() == "fit{lr=2} test{lr=1,k='b,c'} test{lr=2,k='b,c'} test{lr=2,k=a}");
  CHECK(report.with_status("cached") == "data fit{lr=1} test{lr=1,k=a}");
  CHECK(ws.output("fit/out") + ws.output("test/out") == "d 1\nd 1 a\n");
  CHECK(count_of_runs(ws, {"--experiment", "g"}) == 7);
  CHECK(ws.ran(grid) == "");
  CHECK(ws.build()["//:test"].reasons == "");
  CHECK(ws.ran({":test", "--set", "lr=2", "--set", "k=b,c"}) == "");
  CHECK(ws.output("test/out") == "d 2 b,c\n");
}

TEST_CASE("a combination that fails stops no other") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", kGridPipeline);
  const Report report = ws.build({":test", "--grid", "lr=9,3", "-j", "1"}, 1);
  CHECK(report.ran() == "data fit{lr=3} test{lr=3}");
  CHECK(report.with_status("failed") == "fit{lr=9}");
  CHECK(!ws.exists("mlbuild-out/data"));
}

TEST_CASE("a grid takes matrices, sweeps and shares") {
  const TestWorkspace ws;
  ws.write("in/1", "1\n");
  ws.write("in/2", "2\n");
  ws.write(
      "BUILD.toml",
      step("m", "echo ${{params.v}}${{params.s}} > $OUT", "params.v = 0\nmatrix.s = [1, 2]") +
          "[e]\neach = 'in'\ninputs = { in = 'in', m = ':m' }\noutputs.o = 'o/'\n"
          "command = 'for f in ${{inputs.in}}/*; do cat $f ${{inputs.m}}/*/out > ${{outputs.o}}/${f##*/}; "
          "done'\n" +
          step("t", "echo \"{\\\"score\\\": ${{params.x}}${{params.y}}}\" > $MLBUILD_METRICS; touch $OUT",
               "params = { x = 1, y = 1 }") +
          "[tune]\nrule = 'sweep'\nparams = { target = ':t', metric = 'score', goal = 'maximize', method = "
          "'grid', "
          "space.x = [1, 2] }\n");
  CHECK(ws.ran({":e", "--grid", "v=3,4"}) == "e{v=3} e{v=4} m[s=1]{v=3} m[s=1]{v=4} m[s=2]{v=3} m[s=2]{v=4}");
  CHECK(ws.ran({":e", "--set", "v=4"}) == "");
  CHECK(ws.output("e/o/2") == "2\n41\n42\n");
  const Report report = ws.build({":tune", "--grid", "y=5,6"});
  CHECK(report["//:tune{y=5}"].metrics.at("score") == 25);
  CHECK(report["//:tune{y=6}"].metrics.at("score") == 26);
  CHECK(!ws.exists("mlbuild-out/tune"));
}

TEST_CASE("a faulty grid is refused before anything runs") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", kGridPipeline);
  const auto refusal = [&](Strings arguments) {
    arguments.insert(arguments.begin(), {":fit", "--grid"});
    return ws.run(arguments, 2).err;
  };
  std::string many = "0";
  for (int value = 1; value <= 100; ++value) {
    many += "," + std::to_string(value);
  }
  CHECK_MENTIONS(refusal({"lr="}), "no values");
  CHECK_MENTIONS(refusal({"lr"}), "KEY=A,B");
  CHECK_MENTIONS(refusal({"lr=1,,2"}), "is empty");
  CHECK_MENTIONS(refusal({"lr=1,1"}), "twice");
  CHECK_MENTIONS(refusal({"lr=1,x"}), "keeps its param's type");
  CHECK_MENTIONS(refusal({"lr=1,2", "--set", ":fit.lr=3"}), "sets that too");
  CHECK_MENTIONS(refusal({":test.k=a,b"}), "does not need //:test");
  CHECK_MENTIONS(refusal({"lr=" + many, "--grid", ":fit.env.X=" + many}), "more than 10000");
  CHECK(!ws.exists(".mlbuild/lineage.db"));
}

}  // namespace
}  // namespace mlbuild::test
