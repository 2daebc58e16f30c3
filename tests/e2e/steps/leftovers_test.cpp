#include <csignal>

#include "e2e/every_sandbox.h"
#include "os/fs/files.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

/// Runs the `mlbuild get` command that a message gives, and lists what it brought.
Strings get_as_told(const TestWorkspace& ws, const std::string& message) {
  REQUIRE(contains(message, "mlbuild get "));
  ws.remove("../got");
  ws.run({"get", message.substr(message.find("mlbuild get ") + 12, 16), "--to", "../got"});
  return files_below(ws.path("../got"));
}

TEST_IN_EVERY_SANDBOX(undeclared_files, "what a step wrote and did not declare is kept with its run") {
  ws.write("code", "source");
  ws.write("data/a", "input");
  ws.write("BUILD.toml", step("a", R"sh(echo 1 > $OUT; echo 2 > $OUT.bak; echo 3 > best.pt
      mkdir -p ../results ~/ray_results ~/.cache; echo 4 > ../results/r; echo 5 > ~/ray_results/m
      echo 6 > ${{inputs.data}}/made; echo scratch | tee ~/.cache/x $TMPDIR/x)sh",
                              "srcs = ['code']\ninputs.data = 'data/'"));
  const std::string warnings = ws.build()["//:a"].warnings;
  CHECK_MENTIONS(warnings, "best.pt");
  CHECK(get_as_told(ws, warnings) == Strings{"best.pt", "home/ray_results/m", "inputs/data/data/made", "out",
                                             "out.bak", "workspace/results/r"});
  CHECK(ws.shell("cd ../got; cat out out.bak best.pt workspace/*/r home/*/m inputs/*/*/made") ==
        "1\n2\n3\n4\n5\n6\n");
  CHECK(files_below(ws.path("mlbuild-out/a")) == Strings{"out"});
  CHECK(files_below(ws.path("data")) == Strings{"a"});

  ws.run({"get", "//:a", "--to", "../got"});
  ws.write("../got/best.pt", "mine");
  CHECK_MENTIONS(ws.run({"get", "//:a", "--to", "../got"}, 1).err, "best.pt is there already");
  ws.run({"gc", "--max-size", "0"});
  ws.run({"get", "//:a", "--to", "../later"});
  CHECK(files_below(ws.path("../later")) == Strings{"out"});
}

TEST_CASE("a step that leaves only scratch files and copies of its outputs keeps nothing else") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "echo 1 | tee out $TMPDIR/t ~/.history; cp out $OUT; mkdir empty"));
  CHECK(ws.build()["//:a"].warnings == "");
  CHECK(list_folder(ws.path(".mlbuild/store/runs")).empty());
}

TEST_IN_EVERY_SANDBOX(reused_folder, "a step finds nothing of what earlier steps did to their folders") {
  const Strings deeds{"true",
                      "echo 1 | tee $TMPDIR/t ~/.history; mkdir ~/.cache empty",
                      "touch -d 2001-01-01 $TMPDIR ~ .",
                      "chmod 777 $TMPDIR",
                      "chmod 500 ~",
                      "rmdir ~; ln -s $TMPDIR ~",
                      R"~(python3 -c 'import os; os.setxattr(".", "user.a", b"")' || true)~",
                      "true"};
  const std::string look = R"(cd $MLBUILD_ROOT/../..; find . -type d -mmin -60 -printf '%p %m\n' | sort > $OUT
      python3 -c 'import os; print(os.listxattr("work/ws"), os.listdir("tmp"), os.listdir("home"))' >> $OUT
      cd $MLBUILD_ROOT; )";
  std::string targets;
  for (size_t i = 0; i < deeds.size(); ++i) {
    targets += step("s" + std::to_string(i), look + deeds[i]);
    targets += step("s" + std::to_string(i) + "b", look + "echo " + std::to_string(i));
  }
  ws.write("BUILD.toml", targets);
  ws.build({"-j1"});
  CHECK_MENTIONS(ws.output("s0/out"), "./home 7");
  for (size_t i = 0; i < deeds.size(); ++i) {
    INFO(deeds[i]);
    CHECK(ws.output("s" + std::to_string(i) + "/out") == ws.output("s0/out"));
    CHECK(ws.output("s" + std::to_string(i) + "b/out") == ws.output("s0/out"));
  }
}

TEST_CASE("/tmp and /var/tmp are kept, while TMPDIR is scratch") {
  const TestWorkspace ws;
  need_namespaces(ws);
  ws.write("BUILD.toml", step("a", "echo 1 | tee $OUT /tmp/a.pt /var/tmp/b.pt $TMPDIR/scratch"));
  CHECK(get_as_told(ws, ws.build()["//:a"].warnings) == Strings{"out", "tmp/a.pt", "tmp/b.pt"});
}

TEST_IN_EVERY_SANDBOX(linked_output, "an output that links to a scratch file becomes a copy") {
  ws.write("BUILD.toml",
           "[a]\noutputs.d = 'd/'\ncommand = '''mkdir d ~/.cache; echo 1 > ~/.cache/w; echo 2 > $TMPDIR/t"
           "; ln -s ~/.cache/w $TMPDIR/t d'''");
  ws.build();
  CHECK(ws.output("a/d/w") + ws.output("a/d/t") == "1\n2\n");
}

TEST_IN_EVERY_SANDBOX(killed_step, "what a step had written outlasts kill -9 of its build") {
  const Pause pause;
  std::string reads;
  SECTION("declared") {
    reads = "srcs = ['code']";
  }
  SECTION("observed") {
    reads = "may_read = ['.']";
  }
  ws.write("code", "source");
  ws.write("BUILD.toml",
           step("a", "echo 1 > $OUT; mkdir logs; echo 7 > logs/last.ckpt; " + pause.command(), reads) +
               step("b", "echo > $OUT", reads));
  Process build = ws.start({"//:a"});
  pause.wait_until_reached();
  wait_until("the run to be recorded", [&] { return contains(ws.run({"runs"}, ws.kAnyStatus).out, "//:a"); });
  CHECK_MENTIONS(ws.run({"get", "//:a"}, 1).err, "is running");
  build.signal(SIGKILL);
  build.wait();
  pause.wait_until_left();
  ws.build({"//:b"});
  ws.run({"get", "//:a", "--to", "../got"});
  CHECK(files_below(ws.path("../got")) == Strings{"logs/last.ckpt", "out"});
  CHECK(ws.read("../got/logs/last.ckpt") == "7\n");
  ws.run({"gc", "--max-size", "0"});
  CHECK(list_folder(ws.path(".mlbuild/store/runs")).empty());
}

TEST_CASE("a checkpoint that --force does not resume is kept") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "echo days > $MLBUILD_CHECKPOINT/state; false", "checkpoint = true"));
  ws.build({}, 1);
  CHECK(get_as_told(ws, ws.build({"--force"}, 1)["//:a"].reasons) == Strings{"state"});
}

TEST_CASE("a finished run's checkpoint is kept") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           step("a", "echo best | tee $MLBUILD_CHECKPOINT/best.pt > $OUT", "checkpoint = true"));
  ws.build();
  ws.run({"get", "//:a", "--to", "../got"});
  CHECK(files_below(ws.path("../got")) == Strings{"checkpoint/best.pt", "out"});
}

TEST_CASE("what a failed add wrote, in a folder outside the workspace too, is kept") {
  const TestWorkspace ws;
  ws.write("../runs/older", "");
  const Outcome added =
      ws.run({"add", "a", "--", "sh", "-c", "echo 1 > $0/new; echo 2 > here; false", ws.path("../runs")}, 1);
  CHECK(get_as_told(ws, added.err) == Strings{"here", "inputs/runs/runs/new"});
}

TEST_CASE("a first add that fails leaves the workspace that another command has used") {
  const TestWorkspace ws;
  const Pause pause;
  ws.remove("workspace.toml");
  Process slow = ws.start({"add", "slow", "--", pause.command()});
  pause.wait_until_reached();
  ws.run({"add", "quick", "--", "echo 1 > made"});
  slow.signal(SIGINT);
  CHECK(slow.wait().status == 130);
  CHECK(ws.build()["//:quick"].status == "cached");
}

TEST_IN_EVERY_SANDBOX(background_jobs,
                      "a step ends when its background jobs have, and the build names them") {
  const Pause pause;
  std::string job;
  SECTION("in its process group") {
    job = "(" + pause.command() + "; echo done > $OUT) &";
  }
  SECTION("in a group of their own") {
    job = "timeout 100 sh -c '" + pause.command() + "; echo done > $0' $OUT &";
  }
  SECTION("detached, with a file open") {
    job = "setsid -f sh -c '" + pause.command() + "; echo done' > $OUT";
  }
  ws.write("BUILD.toml", step("a", job));
  Process build = ws.start({"//:a"});
  build.wait_for("waits for its background jobs");
  CHECK_MENTIONS(build.err(), "sleep");
  CHECK(pause.finish(build).status == 0);
  CHECK(ws.output("a/out") == "done\n");
}

TEST_IN_EVERY_SANDBOX(crashed_job,
                      "a background job that crashes fails its step, and one that is killed does not") {
  const Pause pause;
  ws.write("BUILD.toml", step("a", "(echo half; " + pause.command() + "; exit 3) > $OUT &"));
  Process build = ws.start({"//:a"});
  build.wait_for("waits for its background jobs");
  const Outcome crashed = pause.finish(build);
  CHECK(crashed.status == 1);
  CHECK_MENTIONS(crashed.err, "a background job failed");
  ws.write("BUILD.toml",
           step("a", "sleep 99 > $OUT & kill $!; sleep 99 & kill -9 $!; echo > $OUT; setsid -f sleep 98"));
  CHECK_MENTIONS(ws.build().err, "left daemons running");
}

TEST_CASE("a step whose background job is interrupted is not cached") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("BUILD.toml", step("a", "(echo half; " + pause.command() + "; echo whole) > $OUT &"));
  Process build = ws.start({"//:a"});
  build.wait_for("waits for its background jobs");
  build.signal(SIGINT);
  CHECK(build.wait().status == 130);
  CHECK(ws.build({"-n"})["//:a"].status == "stale");
}

}  // namespace
}  // namespace mlbuild::test
