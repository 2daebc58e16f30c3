#include "e2e/every_sandbox.h"

// An observed step is shown what its user would see, and a declared one is stopped at a hidden file.
namespace mlbuild::test {
namespace {

void observe(const TestWorkspace& ws, const std::string& command, const std::string& more = "") {
  ws.write("BUILD.toml", step("a", command, "may_read = ['.']\n" + more));
}

void ignore_in_git(const TestWorkspace& ws, const std::string& patterns) {
  ws.write(".gitignore", patterns);
  ws.shell("git init -q .");
}

/// Builds //:a, which must run and then be a hit.
std::string rebuilt(const TestWorkspace& ws) {
  CHECK(ws.ran({"//:a"}) == "a");
  CHECK(ws.ran({"//:a"}) == "");
  return ws.output("a/out");
}

TEST_IN_EVERY_SANDBOX(ignored_files, "ignored files are shown, and those that a step used count") {
  ignore_in_git(ws, "data/\nlocal.cfg\n");
  ws.write("data/1.csv", "1\n");
  ws.write("data/notes", "");
  observe(ws, "{ cat data/*.csv; if [ -e local.cfg ]; then cat local.cfg; fi; } > $OUT");
  CHECK(rebuilt(ws) == "1\n");
  ws.write("data/2.csv", "2\n");
  CHECK(rebuilt(ws) == "1\n2\n");
  ws.write("local.cfg", "tuned\n");
  CHECK(rebuilt(ws) == "1\n2\ntuned\n");
  ws.write("data/1.csv", "3\n");
  CHECK(rebuilt(ws) == "3\n2\ntuned\n");
  ws.write("data/notes", "unread");
  CHECK(ws.ran() == "");
}

TEST_CASE("a folder of thousands of ignored files is shown whole, with the others that it holds") {
  TestWorkspace ws;
  ignore_in_git(ws, "*.jpg\n");
  ws.shell("for n in a b c d; do mkdir -p data/$n; (cd data/$n; seq -f %g.jpg 800 | xargs touch); done");
  ws.write("data/a/labels.txt", "cat\n");
  ws.shell("git add .");
  observe(ws, "{ cat data/a/labels.txt; ls data/d | wc -l; } > $OUT");
  CHECK(rebuilt(ws) == "cat\n800\n");
  ws.write("data/a/labels.txt", "dog\n");
  CHECK(rebuilt(ws) == "dog\n800\n");
  ws.write("data/d/new.jpg", "");
  CHECK(rebuilt(ws) == "dog\n801\n");
  ws.write("data/b/new.jpg", "");
  CHECK(ws.ran() == "");
}

TEST_IN_EVERY_SANDBOX(usual_tools, "the usual tools work on lazy files, and change no original") {
  ignore_in_git(ws, "data/\n");
  ws.shell(
      "mkdir -p data/empty data/deep; seq 400000 > data/deep/large; echo a > data/log; echo b > data/old");
  ws.write("data/tool", "#!/bin/sh\necho ran\n", 0755);
  const std::string script =
      "cp -r data $TMPDIR/copy; cksum < $TMPDIR/copy/deep/large; tar cf - data | tar tf - | sort; data/tool; "
      "stat -c '%s %a' data/tool; echo c >> data/log; rm data/old; mv data/deep data/moved; cat data/log; "
      "find data -type f | sort; cksum < data/moved/large; rm -r data; test ! -e data/log";
  const std::string by_hand =
      ws.shell("mkdir ../hand; cp -a data ../hand; cd ../hand; TMPDIR=$PWD/t; mkdir t; " + script);
  observe(ws, "{ " + script + "; } > $OUT");
  CHECK(rebuilt(ws) == by_hand);
  CHECK(ws.shell("cat data/log data/old; ls data") == "a\nb\ndeep\nempty\nlog\nold\ntool\n");
}

TEST_IN_EVERY_SANDBOX(links_stay_links,
                      "the workspace's links are links in the step, and where they lead counts") {
  ws.shell(
      "mkdir -p data/run1 data/run2 ../far; echo 1 | tee data/run1/x data/run2/x ../far/y; ln -s run1 "
      "data/latest; "
      "ln -s gone data/dead; ln -s .. data/up; ln -s ../../far data/near; ln -s $(realpath ../far/y) data/y");
  const std::string script =
      "find data -printf '%p %y\\n' | sort; readlink data/latest; cat data/latest/x data/near/y data/y; "
      "cat data/dead || echo dead";
  observe(ws, "{ " + script + "; } > $OUT");
  CHECK(rebuilt(ws) == ws.shell(script));
  for (const char* edit : {"ln -sfn run2 data/latest", "echo 2 > ../far/y", "echo here > data/gone",
                           "rm data/y; cp ../far/y data/y", "rm data/dead"}) {
    INFO(edit);
    ws.shell(edit);
    CHECK(rebuilt(ws) == ws.shell(script));
  }
}

TEST_IN_EVERY_SANDBOX(outside_links,
                      "whether a path outside the workspace is a link counts if the step asks") {
  observe(ws, "readlink ../latest > $OUT || true");
  CHECK(rebuilt(ws) == "");
  for (const std::string run : {"run1", "run2"}) {
    ws.shell("ln -sfn " + run + " ../latest");
    CHECK(rebuilt(ws) == run + "\n");
  }
}

TEST_IN_EVERY_SANDBOX(linked_data,
                      "linked data counts by its bytes, and what is written there is in the result") {
  ws.shell(
      "mkdir -p ../one ../home/.cache/two; echo 1 | tee ../one/x ../home/.cache/two/x; ln -s ../one data");
  observe(ws, "cat data/x > $OUT; echo new > data/made; cat data/made data/x >> $OUT");
  CHECK(rebuilt(ws) == "1\nnew\n1\n");
  CHECK(ws.output("a/data/made") == "new\n");
  CHECK(ws.shell("ls ../one") == "x\n");
  ws.shell("ln -sfn ../home/.cache/two data");
  CHECK(ws.ran() == "");
  ws.write("../home/.cache/two/x", "2\n");
  CHECK(rebuilt(ws) == "2\nnew\n2\n");
}

TEST_IN_EVERY_SANDBOX(committed_in_outputs,
                      "files that git tracks in a folder of outputs are shown, and are not outputs") {
  ignore_in_git(ws, "models/\n");
  ws.write("BUILD.toml",
           "[a]\nmay_read = ['.']\noutputs = { models = 'models/' }\n"
           "command = 'mkdir -p models; (cat models/init || echo scratch) > models/new'\n" +
               step("b", "(ls models; cat models/new; wc -c < models/large) > $OUT || true",
                    "may_read = ['.']\ninputs = { models = { from = ':a', at = 'models' } }"));
  ws.write("models/older", "from a run by hand\n");
  ws.build();
  CHECK(ws.output("b/out") == "new\nscratch\n");

  ws.write("models/init", "warm\n");
  ws.write("models/new", "committed\n");
  ws.write("models/large", std::string(2'000'000, 'x'));
  ws.shell("git -c safe.directory='*' add -f models/init models/new models/large");
  CHECK(ws.ran() == "a b");
  CHECK(ws.shell("ls mlbuild-out/a/models") == "new\n");
  CHECK(ws.output("b/out") == "init\nlarge\nnew\nwarm\n2000000\n");
  CHECK(ws.ran() == "");
}

TEST_CASE("add keeps a checkpoint that the command names among the folders of earlier runs") {
  const TestWorkspace ws;
  ws.write("saved/20240101/model", "weights\n");
  ws.write("saved/20240101/config", "settings\n");
  ws.write("test.sh", "run=saved/$(date +%s%N); mkdir $run; cat $1 $(dirname $1)/config > $run/log\n");
  ws.run({"add", "a", "--", "sh", "test.sh", "saved/20240101/model"});
  CHECK(ws.ran({"//:a", "--force"}) == "a");
  CHECK(ws.shell("cat mlbuild-out/a/*/log") == "weights\nsettings\n");
}

TEST_CASE("a variable that only Python itself reads reaches the step, and counts") {
  TestWorkspace ws;
  ws.need_program("python3");
  const std::string script = "python3 -c 'print(hash(str(1)))'";
  ws.write("t.sh", script);
  observe(ws, "sh t.sh > $OUT");
  for (const std::string seed : {"1", "2"}) {
    ws.launch.env["PYTHONHASHSEED"] = seed;
    CHECK(rebuilt(ws) == ws.shell("PYTHONHASHSEED=" + seed + " " + script));
  }
}

TEST_IN_EVERY_SANDBOX(link_to_ignored,
                      "a link from an output to an ignored file gives its bytes, which count") {
  ignore_in_git(ws, "weights\n");
  ws.write("weights", "1\n");
  observe(ws, "ln -s $PWD/weights $OUT");
  CHECK(rebuilt(ws) == "1\n");
  ws.write("weights", "2\n");
  CHECK(rebuilt(ws) == "2\n");
}

TEST_IN_EVERY_SANDBOX(outside_files, "paths outside the workspace are shown, and count") {
  const std::string far = ws.path("../far/weights");
  observe(ws, "for f in ../beside ~/data " + far + " " + ws.path("inside") +
                  "; do cat $f || echo none; done > $OUT");
  CHECK(rebuilt(ws) == "none\nnone\nnone\nnone\n");
  std::string wanted = "none\nnone\nnone\nnone\n";
  for (const char* name : {"../beside", "../home/data", "../far/weights", "inside"}) {
    ws.write(name, "here\n");
    wanted.replace(wanted.find("none"), 4, "here");
    CHECK(rebuilt(ws) == wanted);
  }
  ws.write("../far/weights", "new\n");
  CHECK(rebuilt(ws) == "here\nhere\nnew\nhere\n");
}

TEST_IN_EVERY_SANDBOX(outside_writes,
                      "a write outside the workspace is kept with the run, or stops the step") {
  const std::string file = ws.write("../scratch/model", "older\n", 0666);
  observe(ws, "echo new >> " + file + " || true; cat " + file + " > $OUT");
  if (sandbox_of(ws) == "namespaces") {
    CHECK_MENTIONS(ws.build()["//:a"].warnings, "is kept until gc");
    CHECK(ws.output("a/out") == "older\nnew\n");
  } else {
    CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "the step writes to " + file);
  }
  CHECK(ws.read("../scratch/model") == "older\n");
}

TEST_IN_EVERY_SANDBOX(named_variables, "a variable counts for the step that names it") {
  ws.write("run.sh", "echo ${SEED:-0} $USER\n");
  ws.write("other.sh", "echo $EPOCHS\n");
  ws.launch.env["USER"] = "first";
  observe(ws, "sh run.sh > $OUT");
  CHECK(rebuilt(ws) == "0 first\n");
  ws.launch.env["SEED"] = "7";
  CHECK(ws.build()["//:a"].reasons == "variable SEED is now set");
  CHECK(ws.output("a/out") == "7 first\n");
  ws.launch.env["EPOCHS"] = "3";
  ws.launch.env["USER"] = "second";
  CHECK(ws.ran() == "");
  ws.launch.env.erase("SEED");
  CHECK(ws.ran() == "");
  CHECK(ws.output("a/out") == "0 first\n");
}

TEST_CASE("among hundreds of scripts, a newly named or newly set variable is given from the start") {
  TestWorkspace ws;
  ws.shell("for n in $(seq 300); do echo echo $n > $n.sh; done");
  ws.launch.env["SEED"] = "7";
  observe(ws, "sh 1.sh > $OUT");
  CHECK(rebuilt(ws) == "1\n");
  ws.write("1.sh", "echo $SEED $EPOCHS\n");
  CHECK(ws.build().starts("a") == 1);
  ws.launch.env["EPOCHS"] = "3";
  CHECK(ws.build().starts("a") == 1);
  CHECK(ws.output("a/out") == "7 3\n");
}

TEST_CASE("a variable whose name Python computes counts, and a copy of the environment asks for nothing") {
  TestWorkspace ws;
  ws.need_program("python3");
  ws.write("t.py", "import os\ndict(os.environ)\nprint(os.getenv('app_'.upper() + 'lr'.upper()))\n");
  ws.write("other.sh", "echo $EPOCHS\n");
  ws.launch.env["EPOCHS"] = "1";
  observe(ws, "python3 t.py > $OUT");
  CHECK(rebuilt(ws) == "None\n");
  ws.launch.env["APP_LR"] = "0.5";
  CHECK(rebuilt(ws) == "0.5\n");
  ws.launch.env["EPOCHS"] = "2";
  CHECK(ws.ran() == "");
}

TEST_IN_EVERY_SANDBOX(python_folders, "PYTHONPATH, and a venv that is named by its path, work as by hand") {
  ws.need_program("python3");
  ws.shell("python3 -m venv --without-pip .venv; cd .venv/lib/*/site-packages; echo N = 1 > installed.py");
  ws.write("../lib/far.py", "N = 2\n");
  ws.write("src/own.py", "N = 3\n");
  ws.launch.env["PYTHONPATH"] = ws.path("../lib") + ":" + ws.path("src");
  observe(ws, ".venv/bin/python -c 'import installed, far, own; print(installed.N, far.N, own.N)' > $OUT");
  CHECK(rebuilt(ws) == "1 2 3\n");
  ws.write("../lib/far.py", "N = 20\n");
  CHECK(rebuilt(ws) == "1 20 3\n");
  ws.shell("cd .venv/lib/*/site-packages; echo N = 10 > installed.py");
  CHECK(rebuilt(ws) == "10 20 3\n");
}

TEST_CASE("git tells a step the commit and whether the tree is dirty, and a commit reruns nothing") {
  TestWorkspace ws;
  SECTION("with namespaces") {}
  SECTION("without them") {
    ws.launch.without_namespaces = true;
  }
  ignore_in_git(ws, "mlbuild-out/\n");
  ws.write("notes", "1");
  observe(ws, "{ git rev-parse HEAD; git status --porcelain; } > $OUT");
  const std::string commit =
      "git add .; git -c user.name=t -c user.email=t@example.com commit -qm m; git rev-parse HEAD";
  const std::string first = ws.shell(commit);
  CHECK(rebuilt(ws) == first);
  ws.write("notes", "2");
  const std::string second = ws.shell(commit);
  CHECK(ws.ran() == "");
  ws.write("notes", "3");
  ws.build({"--force"});
  CHECK(ws.output("a/out") == second + " M notes\n");
}

TEST_IN_EVERY_SANDBOX(deep_root, "a step that asks git far below the repository's top is told the cause") {
  ignore_in_git(ws, "");
  ws.write("x/y/z/workspace.toml", "");
  ws.launch.folder = "x/y/z";
  const std::string command = "git rev-parse HEAD > $OUT || true";
  ws.write("x/y/z/BUILD.toml", step("a", command, "may_read = ['.']"));
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "more than two folders above");
  ws.write("x/y/z/BUILD.toml", step("a", command, "may_read = ['.', '!//.git']"));
  CHECK(ws.ran() == "a");
}

TEST_CASE("a step finds .git after it has listed the workspace, and a database makes no folder an input") {
  const TestWorkspace ws;
  ws.need_program("python3");
  ignore_in_git(ws, "");
  ws.write("t.py", R"py(import os, sqlite3
os.listdir(".")
sqlite3.connect(os.environ["MLFLOW_TRACKING_URI"].removeprefix("sqlite:///")).execute("create table t (x)")
print(os.path.isfile(".git/HEAD"))
)py");
  observe(ws, "python3 t.py > $OUT");
  CHECK(rebuilt(ws) == "True\n");
  const TemporaryFolder beside_the_test;
  CHECK(ws.ran() == "");
}

TEST_CASE("a step that uses the place of another target's output is given the line that it lacks") {
  const TestWorkspace ws;
  ws.write("clean.csv", "by hand\n");
  const std::string maker = "[make]\noutputs.clean = 'clean.csv'\ncommand = 'echo made > clean.csv'\n";
  observe(ws, "cp clean.csv $OUT");
  CHECK(rebuilt(ws) == "by hand\n");
  ws.write("BUILD.toml", maker + ws.read("BUILD.toml"));
  const std::string line = R"(make_clean = { from = ":make", at = "clean.csv" })";
  const Outcome refused = ws.run({"//:a"}, 1);
  CHECK_MENTIONS(refused.out + refused.err, line);
  ws.write("BUILD.toml", ws.read("BUILD.toml") + "inputs." + line);
  ws.build();
  CHECK(ws.output("a/out") == "made\n");
}

TEST_CASE("tracked data is shown to a step, and is fetched only when it is used") {
  const TestWorkspace ws;
  ignore_in_git(ws, "");
  ws.write("data/1.csv", "1\n");
  ws.run({"data", "add", "data"});
  observe(ws, "cat data/* > $OUT");
  CHECK(rebuilt(ws) == "1\n");
  ws.remove("data");
  CHECK(ws.ran() == "");
  observe(ws, "cat data/* data/* > $OUT");
  CHECK(rebuilt(ws) == "1\n1\n");
}

TEST_CASE("reproduce fetches the version of the data that an observed run used, and names a lost file") {
  TestWorkspace ws;
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  const auto publish = [&](const std::string& rows) {
    ws.shell("mkdir -p data; seq " + rows + " > data/rows");
    ws.run({"data", "add", "data"});
    ws.run({"data", "push"});
  };
  publish("400000");
  ws.shell("seq 500000 > large");
  observe(ws, "cat data/* large | cksum > $OUT");
  ws.build();
  publish("1");
  const std::string empty_the_store = "find .mlbuild -type f -size +2M -delete";
  ws.shell(empty_the_store);
  ws.run({"reproduce", "//:a"});
  ws.shell(empty_the_store + "; rm large");
  CHECK_MENTIONS(ws.run({"reproduce", "//:a"}, 1).err, "have changed: large (");
}

TEST_CASE("an edit during a build reaches no later step, and fails one only if it uses an ignored file") {
  TestWorkspace ws;
  ignore_in_git(ws, "ignored\n");
  ws.write("code", "old\n");
  ws.write("ignored", "old\n");
  const std::string gate = ws.path("../gate");
  ws.write("../gate/keep", "");
  const std::string after = "may_read = ['.']\ninputs.first = ':first'\n";
  ws.write("BUILD.toml",
           step("first", "echo waiting; until [ -e " + gate + "/open ]; do sleep 0.05; done; touch $OUT") +
               step("a", "cp code $OUT", after) + step("b", "cp ignored $OUT", after));
  ws.put_first_on_path("../gate");
  Process build = ws.start({"//...", "-k"});
  build.wait_for("waiting");
  ws.write("code", "new\n");
  ws.write("ignored", "new\n");
  ws.write("../gate/open", "");
  CHECK_MENTIONS(build.wait().err, "ignored has changed since the build began");
  CHECK(ws.output("a/out") == "old\n");
}

TEST_IN_EVERY_SANDBOX(optional_source, "a declared step is stopped at a file that it is not shown") {
  const std::string command = "{ cat local.cfg || echo default; } > $OUT";
  ws.write("BUILD.toml", step("a", command));
  CHECK(rebuilt(ws) == "default\n");
  ws.write("local.cfg", "tuned\n");
  const std::string hints = ws.build({}, 1)["//:a"].hints;
  CHECK_MENTIONS(hints, "srcs = [\"local.cfg\"]");
  CHECK_MENTIONS(hints, "\"!local.cfg\"");
  ws.write("BUILD.toml", step("a", command, "srcs = ['!local.cfg']"));
  CHECK(rebuilt(ws) == "default\n");
  ws.write("BUILD.toml", step("a", command, "srcs = ['local.cfg']"));
  CHECK(rebuilt(ws) == "tuned\n");
}

}  // namespace
}  // namespace mlbuild::test
