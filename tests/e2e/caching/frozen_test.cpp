#include "base/units.h"
#include "e2e/every_sandbox.h"
#include "support/pause.h"

// A build uses the sources as they were when it began, in every step.
namespace mlbuild::test {
namespace {

const std::string kAfterFirst = "inputs.first = ':first'\n";
const std::string kCommitAll = "git add -A; git -c user.name=t -c user.email=t@example.com commit -qm m";

/// Builds `targets` and //:first, and runs a script while that one waits.
Report build_around(const TestWorkspace& ws, const std::string& targets, const std::string& script,
                    const std::string& before = "true") {
  const Pause pause;
  ws.write("BUILD.toml", step("first", pause.command() + "; touch $OUT") + targets);
  ws.shell(before);
  Process build = ws.start({"//...", "-k", "--json"});
  pause.wait_until_reached();
  ws.shell(script);
  return Report(pause.finish(build));
}

TEST_IN_EVERY_SANDBOX(frozen_declared, "an edit during a build reaches no later declared step") {
  ws.write("run.sh", "#!/bin/sh\ncat lib/* params.yaml $1\n", 0755);
  ws.write("lib/a", "a\n");
  ws.write("lib/b", "b\n");
  ws.write("rows", "rows\n");
  ws.write("params.yaml", "lr: 1\n");
  const Report report = build_around(
      ws,
      step("a", "./run.sh ${{inputs.x}} > $OUT",
           kAfterFirst + "srcs = ['run.sh', 'lib/']\ninputs.x = 'rows'\nparams_from = ['params.yaml']"),
      "echo '# new' >> run.sh; echo new | tee lib/a lib/c rows; rm lib/b; echo 'lr: 2' > params.yaml");
  CHECK(report.ran() == "a first");
  CHECK(ws.output("a/out") == "a\nb\nlr: 1\nrows\n");
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "new\nnew\nlr: 2\nnew\n");
}

TEST_IN_EVERY_SANDBOX(frozen_large,
                      "a large or ignored input that has changed fails only the step that uses it") {
  const std::string large(2 * kMiB, '.');
  for (const char* name : {"edited", "touched", "model/weights"}) {
    ws.write(name, large);
  }
  ws.write("model/code", "old\n");
  ws.write("ignored", "secret\n");
  ws.write(".gitignore", "ignored\n");
  ws.shell("git init -q .");
  const auto reader = [](const std::string& name) {
    return step(name, "wc -c < ${{inputs.x}} > $OUT", kAfterFirst + "inputs.x = '" + name + "'");
  };
  const Report report = build_around(ws,
                                     reader("edited") + reader("touched") + reader("ignored") +
                                         step("beside", "{ cat model/code; wc -c < model/weights; } > $OUT",
                                              kAfterFirst + "srcs = ['model/']"),
                                     "echo new | tee -a edited ignored model/code; touch touched");
  CHECK(report.ran() == "beside first touched");
  CHECK(ws.output("beside/out") == "old\n2097152\n");
  CHECK_MENTIONS(report["//:edited"].error, "edited has changed since the build began");
  CHECK_MENTIONS(report["//:ignored"].error, "ignored has changed since the build began");
}

TEST_CASE("an edit during a build reaches no trial, share or rule") {
  const TestWorkspace ws;
  for (const char* name : {"fit.sh", "rule.sh", "texts/1", "texts/2"}) {
    ws.write(name, "old\n");
  }
  const Report report = build_around(
      ws,
      step("fit", "cat fit.sh > $OUT; echo loss ${{params.x}}",
           kAfterFirst + "srcs = ['fit.sh']\nparams.x = 1\nscrape.loss = 'loss (.*)'\nmanual = true") +
          "[tune]\nrule = 'sweep'\nparams = { target = ':fit', metric = 'loss', method = 'grid', "
          "space = { x = { min = 1, max = 2 } } }\n"
          "[shares]\noutputs.o = 'o/'\ninputs.d = 'texts/'\neach = 'd'\n"
          "command = 'cp ${{inputs.d}}/* ${{outputs.o}}'\n" +
          kAfterFirst +
          "[rules.copy]\nsrcs = ['rule.sh']\ninputs.first = {}\noutputs.o = 'out'\n"
          "command = 'cp rule.sh ${{outputs.o}}'\n[ruled]\nrule = ':copy'\n" +
          kAfterFirst,
      "echo new | tee fit.sh rule.sh texts/1 texts/3");
  CHECK(ws.shell("cd mlbuild-out; cat tune.trials/*/out ruled/out shares/o/*") ==
        "old\nold\nold\nold\nold\n");
}

TEST_CASE("a build copies the sources of no target that is cached") {
  const TestWorkspace ws;
  ws.write("a.in", "a");
  ws.write("b.in", "b");
  ws.write("BUILD.toml",
           step("a", "cp a.in $OUT", "srcs = ['a.in']") + step("b", "cp b.in $OUT", "srcs = ['b.in']"));
  ws.build();
  const std::string count = "find .mlbuild/store/sources -type f | wc -l";
  ws.shell("find .mlbuild/store/sources -type f -delete");
  CHECK(ws.ran() == "");
  CHECK(ws.shell(count) == "0\n");
  ws.write("b.in", "new");
  CHECK(ws.ran() == "b");
  CHECK(ws.shell(count) == "1\n");
}

TEST_CASE("a commit or checkout during a build changes neither what git tells a step nor the lineage") {
  TestWorkspace ws;
  ws.need_program("git");
  std::string before = kCommitAll;
  SECTION("with namespaces") {}
  SECTION("without them") {
    ws.launch.without_namespaces = true;
  }
  SECTION("with packed references") {
    before += "; git pack-refs --all";
  }
  ws.write("code", "old\n");
  ws.shell("git init -q -b work/trunk .");
  build_around(ws,
               step("a",
                    "{ git rev-parse HEAD; git branch --show-current; git status --porcelain -uno; "
                    "cat .git/HEAD; } > $OUT",
                    kAfterFirst + "may_read = ['.']"),
               "git rev-parse HEAD > ../commit; echo new > code; touch added; " + kCommitAll +
                   "; git checkout -qb other",
               before);
  const std::string commit = ws.read("../commit");
  CHECK(ws.output("a/out") == commit + "work/trunk\nref: refs/heads/work/trunk\n");
  const std::string record = ws.run({"lineage", "//:a", "--json"}).out;
  CHECK_MENTIONS(record, commit.substr(0, 40));
  CHECK_OMITS(record, ws.shell("git rev-parse HEAD").substr(0, 40));
  CHECK_OMITS(record, "dirty");
}

}  // namespace
}  // namespace mlbuild::test
