#include <csignal>

#include "base/units.h"
#include "e2e/every_sandbox.h"
#include "os/fs/files.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

/// A step whose output says whether it found a checkpoint. If not, it runs `work`, saves one and runs
/// `after`.
std::string resumable(const std::string& work, const std::string& after, const std::string& more) {
  return step("a",
              "c=$MLBUILD_CHECKPOINT/state; if [ -e $c ]; then echo resumed; else " + work +
                  " > $c.new; mv $c.new $c; " + after + "; echo fresh; fi > $OUT",
              more);
}

void kill_at(const TestWorkspace& ws, const Pause& pause) {
  Process build = ws.start({"//:a"});
  pause.wait_until_reached();
  build.signal(SIGKILL);
  build.wait();
  pause.wait_until_left();
}

TargetReport build_through(const TestWorkspace& ws, const Pause& pause,
                           const std::function<void()>& meanwhile = {}) {
  Process build = ws.start({"//:a", "--json"});
  if (meanwhile) {
    pause.wait_until_reached();
    meanwhile();
  }
  return Report(pause.finish(build))["//:a"];
}

TEST_IN_EVERY_SANDBOX(failed_run, "what a failed run wrote is kept, and the error says how to get it") {
  std::string ending;
  SECTION("a crash") {
    ending = "false";
  }
  SECTION("a missing output") {
    ending = "true";
  }
  ws.write("code", "");
  ws.write("BUILD.toml",
           "[a]\nsrcs = ['code']\noutputs = { model = 'model.pt', plot = 'loss.png' }\ncommand = "
           "'echo 1 > ${{outputs.model}}; mkdir runs; echo 2 > runs/best.pt; " +
               ending + "'");
  const std::string hints = ws.build({}, 1)["//:a"].hints;
  REQUIRE(contains(hints, "mlbuild get "));
  ws.run({"get", hints.substr(hints.find("mlbuild get ") + 12, 16), "--to", "got"});
  CHECK(files_below(ws.path("got")) == Strings{"model.pt", "runs/best.pt"});
  ws.run({"get", "//:a", "--to", "again"});
  CHECK(ws.read("again/model.pt") == "1\n");
}

TEST_CASE("only gc takes a failed run's files") {
  const TestWorkspace ws;
  const auto fail_with = [&](const std::string& command) {
    ws.write("BUILD.toml", step("a", command + "; false"));
    ws.build({}, 1);
  };
  fail_with("echo first > $OUT");
  fail_with(": > $OUT");
  fail_with("echo third > $OUT");
  fail_with("echo > start.log");
  ws.run({"get", "1", "--to", "first"});
  CHECK_MENTIONS(ws.run({"get", "2", "--to", "gone"}, 1).err, "nothing of it is kept");
  ws.run({"get", "3", "--to", "third"});
  CHECK(ws.read("first/out") + ws.read("third/out") == "first\nthird\n");
  ws.run({"gc", "--max-size", "0"});
  ws.run({"get", "3", "--to", "gone"}, 1);
  CHECK_FALSE(ws.exists("gone"));
}

TEST_CASE("get lays out an earlier run, and replaces no file of the user's") {
  const TestWorkspace ws;
  for (const std::string version : {"old", "new"}) {
    ws.write("BUILD.toml", step("a", "echo " + version + " > $OUT"));
    ws.build();
  }
  ws.run({"get", "1", "--to", "got"});
  ws.run({"get", "1", "--to", "got"});
  CHECK(ws.read("got/out") + ws.output("a/out") == "old\nnew\n");
  ws.write("got/out", "mine");
  CHECK_MENTIONS(ws.run({"get", "//:a", "--to", "got"}, 1).err, "is there already");
  ws.run({"get", "9"}, 1);
  ws.run({"gc", "--max-size", "0"});
  CHECK_MENTIONS(ws.run({"get", "1"}, 1).err, "mlbuild reproduce 1");
  ws.run({"reproduce", "1", "--to", "remade"});
  CHECK(ws.read("remade/out") == "old\n");
}

TEST_CASE("get gives a label's outputs, and only names a later run that failed") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "echo ${{params.code}} > $OUT; exit ${{params.code}}", "params.code = 0"));
  ws.build();
  ws.build({"--set", "//:a.code=3"}, 1);
  CHECK_MENTIONS(ws.run({"get", "//:a", "--to", "got"}).err, "mlbuild get 2");
  CHECK(ws.read("got/out") == "0\n");
}

TEST_CASE("outputs that are whole in mlbuild-out are a hit after gc has emptied the store") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "echo loss 1; date +%N > $OUT", R"(scrape.loss = 'loss (\S+)')"));
  ws.build();
  ws.run({"gc", "--max-size", "0"});
  const Report report = ws.build();
  CHECK(report.ran() == "");
  CHECK(report["//:a"].metrics.at("loss") == 1);
}

TEST_CASE("what Jupyter or Python leaves in a large input as the step runs is no edit") {
  const TestWorkspace ws;
  const Pause pause;
  ws.shell("mkdir data; cd data; seq 300 | xargs touch");
  ws.write("BUILD.toml", step("a", pause.command() + "; : > $OUT", "inputs.x = 'data'"));
  CHECK(build_through(ws, pause, [&] { ws.write("data/.ipynb_checkpoints/x", ""); }).status == "ran");
}

TEST_CASE("a signal as a large checkpoint is stored leaves the checkpoint or the result") {
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    for (const useconds_t delay : {0, 30'000, 120'000}) {
      INFO("signal " << signal << " after " << delay << " microseconds");
      const TestWorkspace ws;
      const Pause pause;
      ws.write("BUILD.toml", resumable("truncate -s 300M /dev/stdout", pause.command(),
                                       "params.epochs = 5\ncheckpoint.grows = 'epochs'"));
      Process build = ws.start({"//:a"});
      pause.wait_until_reached();
      pause.release();
      usleep(delay);
      build.signal(signal);
      build.wait();
      CHECK((build_through(ws, pause).status == "cached" || ws.output("a/out") == "resumed\n"));
    }
  }
}

TEST_CASE("a new hard link or mode is no edit to what a running step reads") {
  TestWorkspace ws;
  const Pause pause;
  ws.write("large", std::string(2 * kMiB, '.'));
  ws.write("../tools/bin/tool", "#!/bin/sh\n", 0755);
  ws.put_first_on_path("../tools/bin");
  ws.write("BUILD.toml",
           step("a", "tool; " + pause.command() + "; wc -c < ${{inputs.x}} > $OUT", "inputs.x = 'large'"));
  CHECK(build_through(ws, pause, [&] {
          ws.shell("ln large ../backup; ln ../tools/bin/tool ../linked; chmod g+w large");
        }).status == "ran");
  CHECK(build_through(ws, pause).status == "cached");
}

TEST_IN_EVERY_SANDBOX(fresh_copies,
                      "after a kill, a checkpoint resumes on a fresh copy of its data and its venv") {
  const Pause pause;
  ws.need_program("python3");
  ws.write("large", std::string(2 * kMiB, '.'));
  ws.shell(R"(python3 -m venv --without-pip ../venv; cd ../venv/lib/*/site-packages; mkdir numerics
      { echo 'import os; os.listdir(__path__[0])'; seq -f '# %.0f' 100000; } > numerics/__init__.py)");
  ws.put_first_on_path("../venv/bin");
  ws.write("BUILD.toml", resumable("python -c 'import numerics'", pause.command(),
                                   "checkpoint = true\ninputs.x = 'large'"));
  kill_at(ws, pause);
  ws.shell("for f in large ../venv; do mv $f ../was; cp -r ../was $f; rm -r ../was; done");
  SECTION("that is the same") {
    INFO(build_through(ws, pause).reasons);
    CHECK(ws.output("a/out") == "resumed\n");
  }
  SECTION("but not one with another byte") {
    ws.shell("sed -i '$s/1/2/' ../venv/lib/*/site-packages/numerics/__init__.py");
    CHECK_MENTIONS(build_through(ws, pause).reasons, "__init__.py changed");
    CHECK(ws.output("a/out") == "fresh\n");
  }
}

TEST_CASE("a checkpoint whose input was written to is not resumed, and the next run says so") {
  const TestWorkspace ws;
  const Pause pause;
  need_namespaces(ws);
  ws.write("large", "old" + std::string(2 * kMiB, '.'));
  ws.write("BUILD.toml", resumable("true", pause.command(), "checkpoint = true\ninputs.x = 'large'"));
  const TargetReport first =
      build_through(ws, pause, [&] { ws.shell("printf new 1<> large; printf old 1<> large"); });
  CHECK_MENTIONS(first.warnings, "will not be resumed");
  CHECK_MENTIONS(build_through(ws, pause).reasons, "large was written to");
  CHECK(ws.output("a/out") == "fresh\n");
}

}  // namespace
}  // namespace mlbuild::test
