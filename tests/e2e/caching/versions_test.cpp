// Under may_read, each version of the code has a result, a lock and a checkpoint of its own.

#include <fmt/format.h>

#include "support/catch.h"
#include "support/pause.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

const std::string kReadsAll = "may_read = ['.']\n";

std::string program(int rate) {
  return fmt::format("def rate():\n    return {}\nprint(rate())\n", rate);
}

TEST_CASE("a build of one version does not wait for that of another") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("BUILD.toml", step("a", "sh t.sh > $OUT", kReadsAll));
  ws.write("t.sh", pause.command() + "; echo slow");
  Process slow = ws.start({"//:a"});
  pause.wait_until_reached();
  ws.write("t.sh", "echo quick");
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "quick\n");
  CHECK(pause.finish(slow).status == 0);
  CHECK(ws.ran() == "");
  CHECK(ws.output("a/out") == "quick\n");
}

TEST_CASE("an old version is a hit after many others, here and in a clone, and across a harmless edit") {
  TestWorkspace ws;
  TestWorkspace clone;
  ws.need_program("python3");
  for (TestWorkspace* each : {&ws, &clone}) {
    each->launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../shared");
    each->write("BUILD.toml", step("a", "python3 t.py > $OUT", kReadsAll));
  }
  for (int rate = 0; rate < 18; ++rate) {
    ws.write("t.py", program(rate));
    REQUIRE(ws.ran() == "a");
  }
  ws.launch.env.erase("MLBUILD_REMOTE_CACHE");
  for (const TestWorkspace* each : {&ws, &clone}) {
    each->write("t.py", program(0));
    CHECK(each->ran() == "");
    CHECK(each->output("a/out") == "0\n");
    each->write("t.py", "# A comment.\n" + program(1));
    CHECK(each->ran() == "");
    CHECK(each->output("a/out") == "1\n");
    CHECK(each->build({"-n", "--exact"})["//:a"].status == "stale");
  }
}

TEST_CASE("a run that is forced after a harmless edit is served for the earlier text too") {
  TestWorkspace ws;
  TestWorkspace same_store;
  TestWorkspace clone;
  ws.need_program("python3");
  ws.launch.env["MLBUILD_CACHE_DIR"] = same_store.launch.env["MLBUILD_CACHE_DIR"] = ws.path("../store");
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = clone.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../shared");
  const std::string text = "import os\nprint(os.urandom(8).hex())\n";
  for (const TestWorkspace* each : {&ws, &same_store, &clone}) {
    each->write("BUILD.toml", step("a", "python3 t.py > $OUT", kReadsAll));
    each->write("t.py", text);
  }
  ws.build();
  ws.write("t.py", "# A comment.\n" + text);
  ws.build({"--force"});
  for (const TestWorkspace* each : {&same_store, &clone}) {
    CHECK(each->ran() == "");
    CHECK(each->output("a/out") == ws.output("a/out"));
  }
}

TEST_CASE("a shared result that has lost its files hides no other version's") {
  TestWorkspace ws;
  TestWorkspace teammate;
  for (TestWorkspace* each : {&ws, &teammate}) {
    each->launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../shared");
    each->write("BUILD.toml", step("a", "cat config; cp config $OUT", kReadsAll));
  }
  ws.write("config", "evicted");
  ws.build();
  teammate.write("config", "unknown");
  teammate.build({"-n"});
  ws.shell("grep -rl evicted ../shared/cas " + shell_word(teammate.path(".mlbuild/store/blobs")) +
           " | xargs rm");
  ws.write("config", "sound");
  ws.build();
  teammate.write("config", "sound");
  CHECK(teammate.ran() == "");
}

TEST_CASE("gc removes the results of old versions one by one, and at last their index") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "(cat config; head -c 1M /dev/urandom) > $OUT", kReadsAll));
  for (const char* config : {"main", "1", "2", "3", "main"}) {
    ws.write("config", config);
    ws.build();
  }
  ws.run({"gc", "--max-size", "2500K"});
  ws.run({"fsck"});
  for (const auto& [config, status] : {std::pair("main", "cached"), {"3", "cached"}, {"1", "stale"}}) {
    ws.write("config", config);
    CHECK(ws.build({"-n"})["//:a"].status == status);
  }
  ws.run({"gc", "--max-size", "0"});
  CHECK(ws.shell("find .mlbuild/store/path-sets .mlbuild/store/aliases -type f") == "");
}

TEST_CASE("checkouts that share a store keep their own checkpoints") {
  TestWorkspace first;
  TestWorkspace second;
  // The step saves, fails unless it resumed, and only then reads `late`.
  const std::string command =
      "cat early >> $MLBUILD_CHECKPOINT/state; test $(wc -l < $MLBUILD_CHECKPOINT/state) -gt 1 || exit 1; "
      "cat $MLBUILD_CHECKPOINT/state late > $OUT";
  for (TestWorkspace* each : {&first, &second}) {
    each->launch.env["MLBUILD_CACHE_DIR"] = first.path("../store");
    each->write("BUILD.toml", step("a", command, kReadsAll + "checkpoint = true"));
    each->write("early", "same\n");
    each->write("late", each == &first ? "first\n" : "second\n");
  }
  first.build({}, 1);
  SECTION("one that does not hold is left alone") {
    second.write("early", "other\n");
    second.build({"--force"}, 1);
    second.build();
    CHECK(second.output("a/out") == "other\nother\nsecond\n");
  }
  SECTION("one that holds is copied") {
    second.build();
    CHECK(second.output("a/out") == "same\nsame\nsecond\n");
  }
  first.build();
  CHECK(first.output("a/out") == "same\nsame\nfirst\n");
}

TEST_CASE("after accept, a file that only the edited code reads counts") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "sh t.sh > $OUT", kReadsAll));
  ws.write("t.sh", "echo 1");
  ws.write("rate", "1\n");
  ws.build();
  ws.write("t.sh", "cat rate");
  ws.run({"accept", ":a"});
  CHECK(ws.ran() == "");
  ws.write("rate", "2\n");
  CHECK_MENTIONS(ws.build()["//:a"].reasons, "rate changed");
  CHECK(ws.output("a/out") == "2\n");
}

}  // namespace
}  // namespace mlbuild::test
