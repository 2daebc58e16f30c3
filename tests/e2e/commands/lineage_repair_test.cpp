#include "support/workspace.h"

namespace mlbuild::test {
namespace {

void build_version(const TestWorkspace& ws, const std::string& version) {
  ws.write("BUILD.toml", step("a", "echo " + version + " > $OUT"));
  ws.build();
}

TEST_CASE("the next build makes the lineage name the run that is in mlbuild-out") {
  const TestWorkspace ws;
  build_version(ws, "old");
  ws.shell("mkdir ../backup; cp .mlbuild/lineage.db* ../backup");
  build_version(ws, "new");
  SECTION("restored") {
    ws.shell("rm .mlbuild/lineage.db*; cp ../backup/* .mlbuild");
  }
  SECTION("emptied") {
    ws.shell("rm .mlbuild/lineage.db*; touch .mlbuild/lineage.db");
  }
  CHECK(ws.ran() == "");
  CHECK_MENTIONS(ws.run({"lineage", "//:a", "--json"}).out, "echo new");
}

TEST_CASE("a scraped metric reaches the lineage of a checkout that gets a hit") {
  TestWorkspace first;
  TestWorkspace second;
  for (TestWorkspace* ws : {&first, &second}) {
    ws->launch.env["MLBUILD_REMOTE_CACHE"] = first.path("../shared");
    ws->write("BUILD.toml",
              step("a", "echo accuracy 0.875; : > $OUT", R"(scrape.accuracy = 'accuracy (\S+)')"));
  }
  first.build();
  CHECK(second.ran() == "");
  CHECK_MENTIONS(second.run({"runs"}).out, "0.875");
}

TEST_CASE("reproduce gives a step its named caches") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("fill", "echo 1 | tee ~/.cache/hub/weights > $OUT", "caches = ['hub']") +
                             step("use", "cat ~/.cache/hub/weights > $OUT", "caches = ['other', 'hub']"));
  ws.build({"//:fill"});
  ws.build({"//:use"});
  CHECK_MENTIONS(ws.run({"reproduce", "//:use"}).out, "byte for byte");
}

}  // namespace
}  // namespace mlbuild::test
