#include "base/parallel.h"
#include "support/pause.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

std::string thread_counter(const std::string& name, const std::string& more = "") {
  return step(name, "echo $MLBUILD_CPUS $OMP_NUM_THREADS > $OUT", "resources.cpus = 'auto'\n" + more);
}

TEST_CASE("a step with auto cpus gets the free ones, and is a hit with any other number") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", thread_counter("a"));
  CHECK(ws.ran({"-j", "6"}) == "a");
  CHECK(ws.output("a/out") == "6 6\n");
  CHECK(ws.ran({"-j", "3"}) == "");
  ws.build({"--check", "-j", "3"});
  ws.run({"reproduce", "//:a"});
  CHECK(ws.ran({"--set", ":a.resources.cpus=1"}) == "a");
  CHECK(ws.output("a/out") == "1 1\n");
}

TEST_CASE("steps with auto cpus share what the others leave") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("BUILD.toml",
           step("fixed", pause.command() + "; echo > $OUT", "resources.cpus = 2") +
               step("a", "echo $MLBUILD_CPUS > $OUT; " + pause.command(), "resources.cpus = 'auto'") +
               step("b", "echo $MLBUILD_CPUS > $OUT; " + pause.command(), "resources.cpus = 'auto'"));
  Process build = ws.start({"//...", "-j", "8"});
  build.wait_for("<began", 3);
  CHECK(pause.finish(build).status == 0);
  CHECK(ws.output("a/out") + ws.output("b/out") == "3\n3\n");
}

TEST_CASE("a step with auto cpus leaves none for steps that cannot start yet") {
  const TestWorkspace ws;
  const std::string alone = "resources.memory = '1000T'";
  ws.write("BUILD.toml", thread_counter("a", alone) + thread_counter("b", alone));
  ws.build({"-j", "4"});
  CHECK(ws.output("a/out") + ws.output("b/out") == "4 4\n4 4\n");
}

TEST_CASE("add writes auto cpus unless it is given a count, and its one run gets those threads") {
  const TestWorkspace ws;
  ws.run({"add", "--cpus", "1", "one", "--", "echo $OMP_NUM_THREADS > one.txt"});
  CHECK(ws.output("one/one.txt") == "1\n");
  CHECK_FALSE(contains(ws.read("BUILD.toml"), "cpus"));
  const Outcome added = ws.run({"add", "a", "--", "echo began; echo $OMP_NUM_THREADS > a.txt"});
  CHECK(occurrences(added.err, "| began") == 1);
  CHECK(ws.output("a/a.txt") == std::to_string(processor_count()) + "\n");
  CHECK_MENTIONS(ws.read("BUILD.toml"), "cpus = \"auto\"");
  CHECK(ws.ran({"-j", "7"}) == "");
}

}  // namespace
}  // namespace mlbuild::test
