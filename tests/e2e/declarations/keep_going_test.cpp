#include "support/workspace.h"

namespace mlbuild::test {
namespace {

TEST_CASE("with -k a missing input fails its own target, and the others are built") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "cp ${{inputs.d}} $OUT", "inputs.d = 'data.csv'\nparams.x = 1") +
                             step("after", "cp ${{inputs.a}} $OUT", "inputs.a = ':a'") +
                             step("globbed", "echo > $OUT", "srcs = ['*.csv']") +
                             step("other", "echo > $OUT"));
  ws.write("data.tsv", "");
  CHECK_MENTIONS(ws.run({"//..."}, 2).err, "does not exist");
  const Report report = ws.build({"-k"}, 1);
  CHECK(report.ran() == "other");
  CHECK(report.with_status("failed") == "a globbed");
  CHECK(report.with_status("skipped") == "after");
  CHECK(report["//:a"].error == "BUILD.toml:4: \"data.csv\" does not exist");
  CHECK_MENTIONS(report["//:a"].hints, "data.tsv");
  ws.write("data.csv", "1");
  CHECK(ws.ran({"-k"}) == "a after globbed");
  ws.remove("data.csv");
  CHECK(ws.build({"-k"}, 1).with_status("cached") == "other");
}

TEST_CASE("with -k a sweep whose input is missing starts no trial") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           step("a", "echo ${{params.x}} > $OUT", "srcs = ['gone']\nparams.x = 1") +
               step("other", "echo > $OUT") +
               "[s]\nrule = 'sweep'\nparams = { target = ':a', metric = 'loss', space.x = [1, 2] }\n");
  const Report report = ws.build({"-k"}, 1);
  CHECK(report.ran() == "other");
  CHECK(report.with_status("failed") == "s");
}

}  // namespace
}  // namespace mlbuild::test
