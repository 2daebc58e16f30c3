#include <algorithm>

#include "base/parallel.h"
#include "base/units.h"
#include "e2e/pipeline.h"
#include "os/machine.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

/// Whether two steps that each declare `more` run one after the other, by the clock readings that they took.
bool take_turns(const std::string& more, const std::string& jobs) {
  const TestWorkspace ws;
  const std::string command = "date +%s%N > $OUT; sleep 0.3; date +%s%N >> $OUT";
  ws.write("BUILD.toml", step("a", command, more) + step("b", command, more));
  ws.build({"-j", jobs});
  const std::string a = ws.output("a/out");
  const std::string b = ws.output("b/out");
  return split(a, '\n').at(1) <= split(b, '\n').at(0) || split(b, '\n').at(1) <= split(a, '\n').at(0);
}

void need_two_processors() {
  if (processor_count() < 2) {
    SKIP("this machine has one processor");
  }
}

TEST_CASE("independent steps run at the same time") {
  const TestWorkspace ws;
  const Pause first;
  const Pause second;
  ws.write("BUILD.toml",
           step("a", first.command() + "; : > $OUT") + step("b", second.command() + "; : > $OUT"));
  Process build = ws.start({"//...", "-j", "2"});
  first.wait_until_reached();
  second.wait_until_reached();
  first.release();
  CHECK(second.finish(build).status == 0);
}

TEST_CASE("steps take turns when there are not cpus for both") {
  need_two_processors();
  CHECK(take_turns("", "1"));
  CHECK(take_turns("resources.cpus = 2", "3"));
  CHECK(take_turns("resources.cpus = 'all'", "2"));
}

TEST_CASE("steps take turns when there is not memory for both") {
  CHECK(take_turns("resources.memory = '" + std::to_string(memory_size() / kMiB * 6 / 10) + "M'", "2"));
}

TEST_CASE("a step's thread counts come from its cpus and never from the number of jobs") {
  need_two_processors();
  const TestWorkspace ws;
  const std::string command = "echo $MLBUILD_CPUS $OMP_NUM_THREADS $MKL_NUM_THREADS > $OUT";
  ws.write("BUILD.toml", step("one", command) + step("two", command, "resources.cpus = 2") +
                             step("every", command, "resources.cpus = 'all'"));
  ws.build({"-j", "1"});
  CHECK(ws.output("one/out") == "1 1 1\n");
  CHECK(ws.output("two/out") == "2 2 2\n");
  CHECK(ws.output("every/out").starts_with(std::to_string(processor_count()) + " "));
  CHECK(ws.ran({"-j", "8"}) == "");
  CHECK(ws.ran({"--set", "//:one.resources.cpus=2"}) == "one");
}

TEST_CASE("a failed step keeps the last good output, skips its dependents and is tried again next time") {
  const Pipeline ws;
  ws.build_all();
  ws.write("fit.sh", "echo half; echo 'out of luck' >&2; exit 3\n");
  for (int attempt = 0; attempt < 2; ++attempt) {
    const Report report = ws.build({}, 1);
    CHECK(report.with_status("failed") == "fit");
    CHECK(report.with_status("skipped") == "score");
    CHECK(report.starts("fit") == 1);
    CHECK_MENTIONS(report["//:fit"].error, "3");
    CHECK_MENTIONS(report.err, "out of luck");
    CHECK(ws.output("fit/out") == Pipeline::kModel);
  }
}

TEST_CASE("a failure stops the build, unless it is told to keep going") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "false") + step("b", "false") + step("c", "false") +
                             step("after", ": > $OUT", "inputs.x = ':a'"));
  const Report stopped = ws.build({"-j", "1"}, 1);
  CHECK(stopped.starts("a") + stopped.starts("b") + stopped.starts("c") == 1);
  CHECK(stopped.targets.size() == 4);

  const Report kept_going = ws.build({"-j", "1", "-k"}, 1);
  CHECK(kept_going.with_status("failed") == "a b c");
  CHECK(kept_going.with_status("skipped") == "after");
}

TEST_CASE("a step that a signal ends fails, and the error names the signal") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", ": > $OUT; kill -SEGV $$"));
  const std::string error = lowercase(ws.build({}, 1)["//:a"].error);
  CHECK((contains(error, "segv") || contains(error, "segmentation")));
}

TEST_CASE("a program that is not there is named") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", "[a]\noutputs.o = 'o'\ncommand = ['no-such-program']\n");
  CHECK_MENTIONS(ws.build({}, 1).err, "no-such-program");
}

TEST_CASE("a step that outlasts its timeout fails, even if it then exits with 0") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("BUILD.toml",
           step("a", ": > $OUT; trap 'exit 0' TERM; " + pause.command() + " & wait", "timeout = '1s'"));
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "time");
  pause.wait_until_left();
  CHECK(ws.build({"-n"}).with_status("stale") == "a");
}

TEST_CASE("a step is retried as often as it says, each time in a clean folder") {
  const TestWorkspace ws;
  const std::string command =
      "if [ -e scratch -o -e $OUT ]; then echo dirty$?; fi; touch scratch $OUT; false";
  ws.write("BUILD.toml", step("a", command, "retries = 2"));
  const Report report = ws.build({}, 1);
  CHECK(report.starts("a") == 3);
  CHECK_OMITS(report.err, "dirty0");
}

TEST_CASE("a retry that succeeds is the result") {
  const TestWorkspace ws;
  const std::string command = "echo try >> $MLBUILD_CHECKPOINT/tries; cp $MLBUILD_CHECKPOINT/tries $OUT; ";
  ws.write("BUILD.toml", step("a", command + "[ $(wc -l < $OUT) = 2 ]", "retries = 5\ncheckpoint = true"));
  CHECK(ws.build().starts("a") == 2);
  CHECK(ws.output("a/out") == "try\ntry\n");
  CHECK(ws.ran() == "");
}

TEST_CASE("each step gets a GPU of its own, and steps without one run while another waits") {
  TestWorkspace ws;
  ws.launch.env["CUDA_VISIBLE_DEVICES"] = "3,5";
  const Pause pause;
  const std::string command = "echo \"has [$CUDA_VISIBLE_DEVICES]\" | tee $OUT; ";
  ws.write("BUILD.toml", step("gpu", command + pause.command(), "resources.gpus = 1\nmatrix.n = [1, 2, 3]") +
                             step("plain", command));
  Process build = ws.start({"//...", "-j", "3", "--json"});
  build.wait_for("has [3]");
  build.wait_for("has [5]");
  build.wait_for("has []");
  CHECK(occurrences(build.err(), start_mark("gpu")) == 2);
  CHECK(Report(pause.finish(build)).starts("gpu") == 3);

  ws.launch.env["CUDA_VISIBLE_DEVICES"] = "0";
  CHECK(ws.ran() == "");
}

TEST_CASE("automatic GPUs mean one if there is one, which is in the key") {
  TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "echo \"[$CUDA_VISIBLE_DEVICES]\" > $OUT", "resources.gpus = 'auto'"));
  ws.launch.env["CUDA_VISIBLE_DEVICES"] = "";
  ws.build();
  CHECK(ws.output("a/out") == "[]\n");
  ws.launch.env["CUDA_VISIBLE_DEVICES"] = "0,1";
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "[0]\n");
}

TEST_CASE("asking for more GPUs than there are is an error before anything runs") {
  TestWorkspace ws;
  ws.launch.env["CUDA_VISIBLE_DEVICES"] = "0,1";
  ws.write("BUILD.toml",
           step("first", ": > $OUT") + step("a", ": > $OUT", "inputs.x = ':first'\nresources.gpus = 3"));
  const Outcome outcome = ws.run({"//:a"}, TestWorkspace::kAnyStatus);
  CHECK(outcome.status != 0);
  CHECK_MENTIONS(outcome.err, "GPU");
  CHECK_OMITS(outcome.err, start_mark("first"));
}

TEST_CASE("the chain that took longest last time starts first") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", ": > $OUT") + step("m", ": > $OUT") + step("z", ": > $OUT") +
                             step("slow", "sleep 2; : > $OUT", "inputs.x = ':m'"));
  ws.build();
  const std::string said = ws.build({"--force", "-j", "1"}).err;
  CHECK(said.find(start_mark("m")) < std::min(said.find(start_mark("a")), said.find(start_mark("z"))));
}

TEST_CASE("a profile is a Chrome trace of the steps, with the critical path") {
  const Pipeline ws;
  ws.build({"--profile", ws.path("../trace.json")});
  const std::string events = json_at(ws.read("../trace.json"), "/traceEvents");
  for (const char* word : {"//:clean", "//:fit", "//:score", R"("ph":"X")", R"("dur":)"}) {
    CHECK_MENTIONS(events, word);
  }
  CHECK_MENTIONS(lowercase(events), "critical");
}

}  // namespace
}  // namespace mlbuild::test
