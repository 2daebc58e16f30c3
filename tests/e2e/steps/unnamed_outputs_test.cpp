// What an observed step writes in the workspace besides the outputs that it declares.

#include "e2e/every_sandbox.h"

namespace mlbuild::test {
namespace {

const std::string kObserved = "may_read = ['//', '!BUILD.toml']\n";

/// The files and links below a folder, without the hidden ones at its top, separated by spaces.
std::string all_below(const TestWorkspace& ws, const std::string& folder) {
  return ws.shell("cd " + folder + "; find * ! -type d -printf '%p\\n' | LC_ALL=C sort | xargs echo -n");
}

TEST_IN_EVERY_SANDBOX(all_writes_are_placed, "unnamed outputs are placed, restored and copied out") {
  ws.write("p/notes", "mine\n");
  ws.write("p/code", "given\n");
  ws.write("p/BUILD.toml", R"([a]
outputs.first = 'ckpt/1.pt'
command = '''mkdir -p ckpt logs/__pycache__ ../results ../.venv; cat code > ckpt/1.pt; echo 2 > ckpt/2.pt
  echo log > logs/l; ln logs/l twin; touch DONE logs/__pycache__/x ../.venv/x; echo more >> notes
  echo r > ../results/r; ln -s 2.pt ckpt/last; ln -s logs latest; ln -s $PWD/code absolute'''
)" + kObserved);
  const std::string all = "DONE ckpt/1.pt ckpt/2.pt ckpt/last latest logs/l notes twin workspace/results/r";
  const TargetReport report = ws.build()["//p:a"];
  CHECK(report.warnings == "");
  CHECK(report.outputs.size() == 1);
  CHECK(all_below(ws, "mlbuild-out/p/a") == all);
  CHECK(ws.output("p/a/notes") + ws.read("p/notes") == "mine\nmore\nmine\n");
  CHECK(ws.build()["//p:a"].reasons == "");

  ws.shell("ln -sf 1.pt mlbuild-out/p/a/ckpt/last");
  CHECK_MENTIONS(ws.build()["//p:a"].reasons, "restored ckpt/last");
  ws.remove("mlbuild-out");
  ws.run({"gc", "--max-size", "1G"});
  ws.run({"fsck"});
  CHECK(ws.ran() == "");
  CHECK(all_below(ws, "mlbuild-out/p/a") == all);
  CHECK(ws.shell("readlink mlbuild-out/p/a/ckpt/last") == "2.pt\n");
  CHECK_MENTIONS(ws.run({"lineage", "mlbuild-out/p/a/ckpt/2.pt"}).out, "//p:a");
  ws.run({"clean"});
  CHECK(!ws.exists("mlbuild-out"));
  ws.run({"get", "1", "--to", "../got"});
  ws.run({"get", "1", "--to", "../got"});
  CHECK(all_below(ws, "../got") == all);
}

TEST_CASE("unnamed outputs reach no dependent, model or comparison") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "echo 1 > $OUT; date +%N > time; touch $(date +%N)", kObserved) +
                             step("b", "cat ${{inputs.a}} > $OUT", "inputs.a = ':a'"));
  ws.build();
  CHECK(ws.output("b/out") == "1\n");
  ws.build({"//:a", "--force"});
  CHECK(ws.ran() == "");
  const std::string time = ws.output("a/time");
  ws.build({"--check"});
  CHECK(ws.output("a/time") == time);
  ws.run({"reproduce", "//:b"});
  ws.run({"model", "register", "//:a", "m"});
  ws.run({"model", "get", "m@1", "--to", "../got"});
  CHECK(all_below(ws, "../got") == "out");
  CHECK(!ws.exists("mlbuild-out/.set-aside"));
}

TEST_CASE("unnamed outputs are uploaded unless the run used a private file or a secret") {
  TestWorkspace ws;
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.launch.env["HIDDEN"] = "made-up-withheld";
  ws.write("data", "made-up-withheld", 0600);
  ws.write("BUILD.toml",
           step("open", "echo 1 | tee $OUT > log; ln -s log last", kObserved) +
               step("reads", "echo 1 > $OUT; rev data | rev | tr m M > log", kObserved) +
               step("appends", "echo 1 > $OUT; echo more >> data", kObserved) +
               step("moves", "echo 1 > $OUT; mv data moved", kObserved) +
               step("links", "echo 1 > $OUT; ln data linked", kObserved) +
               step("secret", "echo 1 > $OUT; echo $HIDDEN > log", kObserved + "secrets = ['HIDDEN']"));
  ws.build();
  CHECK(ws.output("secret/log") == "made-up-withheld\n");
  CHECK(ws.shell("grep -rl up-withheld ../cache || true") == "");
  ws.shell("mkdir ../other; cp -p *.toml data ../other");
  ws.launch.folder = "../other";
  CHECK(ws.ran() == "");
  CHECK(all_below(ws, "../other/mlbuild-out") ==
        "appends/out links/out moves/out open/last open/log open/out reads/out secret/out");
}

TEST_CASE("unnamed outputs are not uploaded if the run read a private file outside the workspace") {
  TestWorkspace ws;
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.write("../open", "made-up-published");
  ws.write("../closed", "made-up-withheld", 0600);
  ws.write("../home/credentials.txt", "made-up-withheld");
  ws.write("../repository/untracked", "made-up-withheld");
  ws.shell("git init -q ../repository");
  const auto copies = [](const std::string& name, const std::string& path) {
    return step(name, "echo 1 > $OUT; cat " + path + " > log", kObserved);
  };
  ws.write("BUILD.toml", copies("a", "../open") + copies("b", "../closed") +
                             copies("c", "~/credentials.txt") + copies("d", "../repository/untracked"));
  ws.build();
  CHECK(ws.shell("grep -rhao 'made-up-[a-z]*' ../cache") == "made-up-published\n");
}

TEST_CASE("unnamed outputs need no named one, and follow the code") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", "[a]\ncommand = 'echo 1 > $(cat name)'\n" + kObserved);
  for (const char* name : {"x", "y", "x"}) {
    ws.write("name", name);
    ws.build();
    CHECK(all_below(ws, "mlbuild-out") == std::string("a/") + name);
  }
  ws.run({"get", "//:a", "--to", "../got"});
  CHECK(all_below(ws, "../got") == "x");
}

TEST_CASE("unnamed outputs repeat no named one, and hide no leftover") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "echo 1 > out; cp out $OUT", kObserved) +
                             step("b", "echo 1 > out; echo 2 > $OUT", kObserved) +
                             step("c", "echo 1 > $OUT; echo 2 > out.bak; echo 3 > $OUT.bak", kObserved) +
                             "[d]\noutputs.o = 'unwritten'\ncommand = 'echo 1 > log'\n" + kObserved);
  ws.build({"-k"}, 1);
  CHECK(all_below(ws, "mlbuild-out") == "a/out b/out b/workspace/out c/out c/out.bak");
  ws.run({"get", "//:c", "--to", "../c"});
  CHECK(ws.shell("find ../c -type f | xargs cat | sort") == "1\n2\n3\n");
  ws.run({"get", "//:d", "--to", "../d"});
  CHECK(all_below(ws, "../d") == "log");
}

TEST_CASE("unnamed outputs of shares are merged") {
  const TestWorkspace ws;
  ws.shell("mkdir texts; echo 1 > texts/1; echo 2 > texts/2");
  ws.write("BUILD.toml", R"([a]
may_read = ['*.sh']
inputs.d = 'texts/'
each = 'd'
outputs.o = 'out/done/'
command = 'mkdir -p out/done; for f in $(ls ${{inputs.d}}); do echo $f | tee out/done/$f out/$f.log > log; done'
)");
  ws.build();
  CHECK(all_below(ws, "mlbuild-out/a") == "log out/1.log out/2.log out/done/1 out/done/2");
  ws.run({"reproduce", "//:a"});
  ws.remove("texts/1");
  ws.build();
  CHECK(all_below(ws, "mlbuild-out/a") == "log out/2.log out/done/2");
}

TEST_CASE("unnamed outputs of a sweep are its best trial's") {
  const TestWorkspace ws;
  const std::string command =
      R"(echo ${{params.x}} | tee $OUT > log; echo '{"loss": '$(cat log)} >> $MLBUILD_METRICS)";
  ws.write("BUILD.toml", step("a", command, kObserved + "params.x = 1") +
                             "[tune]\nrule = 'sweep'\nparams = { target = ':a', metric = 'loss', max_trials "
                             "= 2, space.x = [3, 2] }\n");
  ws.build({"//:tune"});
  CHECK(ws.shell("cat mlbuild-out/tune/log") == "2\n");
}

TEST_IN_EVERY_SANDBOX(added_step_writes_more,
                      "unnamed outputs come from the run that add watched, and later ones") {
  ws.write("ckpt/.gitkeep", "");
  ws.write("epochs", "1");
  ws.write("t.sh", "for n in $(seq $(cat epochs)); do echo $n > ckpt/$n.pt; done; echo log > nohup.out");
  ws.run({"add", "a", "--", "sh", "t.sh"});
  CHECK(all_below(ws, "mlbuild-out/a") == "ckpt/1.pt nohup.out");
  ws.write("epochs", "3");
  ws.build();
  CHECK(all_below(ws, "mlbuild-out/a") == "ckpt/1.pt ckpt/2.pt ckpt/3.pt nohup.out");
}

}  // namespace
}  // namespace mlbuild::test
