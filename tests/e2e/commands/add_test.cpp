#include <csignal>
#include "support/file_server.h"
#include "support/locations.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// A git repository that is no workspace yet.
struct Project : TestWorkspace {
  explicit Project(const std::string& ignored = "") {
    remove("workspace.toml");
    write(".gitignore", ignored);
    shell("git init -q .");
  }

  Outcome add(const std::string& name, const std::string& script, int status = 0) const {
    return run({"add", name, "--", script}, status);
  }

  std::string files() const { return shell("find . -name .git -prune -o -type f -exec cksum {} + | sort"); }
};

TEST_CASE("add writes a pipeline from two commands, and runs each once") {
  Project ws("data/\nruns/\n");
  SECTION("with namespaces") {}
  SECTION("without them") {
    ws.launch.without_namespaces = true;
  }
  ws.write("data/raw.txt", "a\n");
  ws.write("prepare.sh", "echo began; tr a-z A-Z < data/raw.txt > data/words.txt");
  ws.write("train.sh", "echo began; mkdir runs; cat data/words.txt data/words.txt > runs/model.txt");
  const Outcome first = ws.run({"add", "prepare", "--", "sh", "prepare.sh"});
  const Outcome second = ws.run({"add", "train", "--", "sh", "train.sh"});
  CHECK(occurrences(first.err + second.err, "began") == 2);
  CHECK_MENTIONS(first.out, "created workspace.toml");
  CHECK(second.out == "added //:train: it read 1 file and //:prepare, and wrote runs/\n");
  CHECK(ws.read("BUILD.toml") == R"([prepare]
may_read = ["."]
outputs = { words = "data/words.txt" }
resources = { cpus = "auto" }
command = "sh prepare.sh"

[train]
may_read = ["."]
inputs = { words = { from = ":prepare", at = "data/words.txt" } }
outputs = { runs = "runs/" }
resources = { cpus = "auto" }
command = "sh train.sh"
)");
  CHECK(ws.shell("git status --porcelain --ignored | grep -v mlbuild; ls data") ==
        "?? .gitignore\n?? BUILD.toml\n?? prepare.sh\n?? train.sh\n?? workspace.toml\n!! data/\nraw.txt\n");
  CHECK(ws.ran() == "");
  CHECK_MENTIONS(ws.run({"logs", ":train"}).out, "began");
  ws.write("data/raw.txt", "b\n");
  CHECK(ws.ran() == "prepare train");
  CHECK(ws.output("train/runs/model.txt") == "B\nB\n");
}

TEST_CASE("the first example of the docs works as they say") {
  const TestWorkspace ws;
  ws.need_program("python3");
  ws.shell("rm workspace.toml; cp " + shell_word(source_folder()) +
           "/examples/first/{train.py,points.csv} .");
  CHECK_MENTIONS(ws.run({"add", "train", "--", "python3", "train.py"}).out,
                 "it read 2 files, and wrote model/");
  CHECK_MENTIONS(ws.run({"add", "show", "--", "python3 -m json.tool model/line.json > line.txt"}).out,
                 "it read //:train, and wrote line.txt");
  ws.write("README", "notes");
  CHECK(ws.build()["//:train"].metrics.contains("error"));
  CHECK(ws.ran() == "");
  ws.shell("echo 11,23.5 >> points.csv");
  CHECK(ws.build()["//:train"].reasons == "points.csv changed");
}

TEST_CASE("add refuses bad input, and a command that fails, and changes no file") {
  Project ws;
  SECTION("with no workspace") {}
  SECTION("in a workspace") {
    ws.write("workspace.toml", "");
    ws.write("BUILD.toml", "[old]\ncommand = 'true'\n");
    const Outcome taken = ws.add("old", "echo began", 2);
    CHECK_MENTIONS(taken.err, "BUILD.toml:1:");
    CHECK_MENTIONS(taken.err, "//:old exists already");
  }
  const bool was_workspace = ws.exists("workspace.toml");
  const std::string before = ws.files();
  CHECK_MENTIONS(ws.add("a b", "true", 2).err, "cannot be a target's name");
  CHECK_MENTIONS(ws.add("all", "true", 2).err, "cannot be a target's name");
  CHECK_MENTIONS(ws.add("a", " ", 2).err, "the command is empty");
  CHECK_MENTIONS(ws.add("a", "echo '${{x}}'", 2).err, "placeholder");
  CHECK_MENTIONS(ws.run({"add", "a", "true"}, 2).err, "needs `--`");
  CHECK_MENTIONS(ws.add("a", "echo oops; exit 3", 1).err, "the command failed (exit status 3)");
  if (was_workspace) {
    ws.remove(".mlbuild");  // Other commands may be using it, so it stays.
  }
  CHECK(ws.files() == before);
}

TEST_CASE("what a command wrote before it failed under add is kept") {
  const Project ws;
  const Outcome failed = ws.add("a", "echo weights > model; false", 1);
  CHECK_MENTIONS(failed.err, "is kept until gc");
  CHECK(ws.shell("cat $(find .mlbuild -name model)") == "weights\n");
  CHECK(!ws.exists("BUILD.toml"));
}

TEST_CASE("add keeps a command's words as they are, and makes its paths portable") {
  const Project ws;
  ws.write("show.sh", "cat \"${1#--in=}\" \"$2\" > out; echo \"$3\" >> out\n", 0755);
  ws.write("in.txt", "1\n");
  ws.write("../far away.txt", "2\n");
  const std::string text = "it's $HOME; \"a\" \\ *";
  ws.run(
      {"add", "a", "--", ws.path("show.sh"), "--in=" + ws.path("in.txt"), ws.path("../far away.txt"), text});
  CHECK_MENTIONS(ws.read("BUILD.toml"),
                 "command = \"./show.sh --in=${{params.in}} ${{inputs.far_away_txt}} ");
  CHECK(ws.ran() == "");
  ws.write("../far away.txt", "3\n");
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "1\n3\n" + text + "\n");
}

TEST_CASE("add declares no output by a name that the next run would change") {
  const Project ws("logs/*\n!logs/.keep\n");
  ws.write("logs/.keep", "");
  ws.write("logs/2020-01-01/old", "");
  ws.add("a", "d=logs/$(date +%s%N); mkdir $d; echo 1 > $d/model; echo 2 > run-$(date +%s%N).log");
  CHECK_MENTIONS(ws.read("BUILD.toml"),
                 R"(outputs = { logs = "logs/", run = { path = "run.log", from = "run-*.log" } })");
  CHECK(ws.ran() == "");
  CHECK(ws.ran({"//:a", "--force"}) == "a");
  CHECK(ws.shell("cat mlbuild-out/a/logs/*/* mlbuild-out/a/run.log") == "1\n2\n");
}

TEST_CASE("a file that is put later in a folder that the command listed reaches the step") {
  const Project ws("*.csv\n");
  ws.write("data/README", "");
  ws.write("data/1.csv", "1\n");
  std::string made = "all.txt";
  SECTION("as an input") {}
  SECTION("through may_read, if it writes there too") {
    made = "data/all.txt";
  }
  CHECK_OMITS(ws.add("a", "cat data/*.csv > " + made).err, "once more");
  CHECK(ws.ran() == "");
  ws.write("data/2.csv", "2\n");
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/" + made) == "1\n2\n");
}

TEST_CASE("many ignored files become their folder") {
  const Project ws("data/\n");
  ws.shell("mkdir -p data/images; touch data/images/{1..1200}.png data/other");
  ws.add("a", "cat data/images/*.png > all");
  CHECK_MENTIONS(ws.read("BUILD.toml"),
                 R"(inputs = { images = { from = "data/images/", at = "data/images" } })");
  CHECK(ws.ran() == "");
}

TEST_CASE("a watched run that used what the target cannot see is not taken for its result") {
  const Project ws("model\n");
  ws.write("model", "old\n");
  const Outcome added =
      ws.add("a", "if [ -e model ]; then echo again; else echo first; fi > log; echo new > model");
  CHECK_MENTIONS(added.err, "runs once more, as it is declared: it found model");
  CHECK(ws.output("a/log") == "first\n");
  CHECK(ws.read("model") == "old\n");
}

TEST_CASE("a command that changes a file in place starts from the user's, which stays as it is") {
  const Project ws("count\n");
  ws.write("count", "old\n");
  ws.write("list", "2\n1\n");
  ws.add("a", "echo new >> count; sort list -o list");
  CHECK(ws.ran({"--force"}) == "a");
  CHECK(ws.output("a/count") + ws.output("a/list") == "old\nnew\n1\n2\n");
  CHECK(ws.read("count") + ws.read("list") == "old\n2\n1\n");
}

TEST_CASE("add adopts a command that resumes from another target's output and writes over it") {
  const Project ws;
  ws.write("first", "1\n");
  ws.add("train", "mkdir -p ckpt; cp first ckpt/last");
  ws.add("resume", "n=$(cat ckpt/last); echo $n 2 > ckpt/last");
  ws.write("first", "3\n");
  CHECK(ws.ran() == "resume train");
  CHECK(ws.output("resume/ckpt/last") == "3 2\n");
  CHECK(ws.output("train/ckpt/last") == "3\n");
}

TEST_CASE("add takes a checkpoint's path that holds a date") {
  const Project ws;
  ws.write("seed", "1\n");
  ws.add("train", "d=logs/$(date +%s%N); mkdir -p $d; cp seed $d/last.ckpt");
  const std::string run(trim(ws.shell("ls mlbuild-out/train/logs")));
  ws.add("test", "cp logs/" + run + "/last.ckpt score");
  ws.write("seed", "2\n");
  CHECK(ws.ran() == "test train");
  CHECK(ws.output("test/score") == "2\n");
}

TEST_CASE("add wires a reader to a producer in another folder, in either order") {
  Project ws;
  ws.write("data/raw", "1\n");
  ws.write("data/clean", "by hand\n");
  ws.write("models/keep", "");
  const auto add_in = [&](const std::string& folder, const std::string& script) {
    ws.launch.folder = folder;
    ws.add("a", script);
    ws.launch.folder = "";
  };
  SECTION("the producer first") {
    add_in("data", "cp raw clean");
    add_in("models", "cp ../data/clean model");
  }
  SECTION("the reader first") {
    add_in("models", "cp ../data/clean model");
    add_in("data", "cp raw clean");
  }
  ws.write("data/raw", "2\n");
  ws.build();
  CHECK(ws.output("models/a/model") == "2\n");
}

TEST_CASE("add declares a command that is stopped by Ctrl-C") {
  const Project ws;
  Process adding = ws.start({"add", "a", "--", "echo 1 > model; echo began; sleep 100"});
  adding.wait_for("| began");
  adding.signal(SIGINT);
  CHECK_MENTIONS(adding.wait().err, "is kept until gc");
  CHECK_MENTIONS(ws.read("BUILD.toml"), "outputs = { model = \"model\" }");
  CHECK_MENTIONS(ws.run({"runs"}).out, "cancelled");
  CHECK_MENTIONS(ws.run({"logs", "//:a"}).out, "began");
  ws.run({"get", "//:a", "--to", "../got"});
  CHECK(ws.read("../got/model") == "1\n");
}

TEST_CASE("add in a folder below the top, beside a file as Windows saves it") {
  Project ws;
  ws.write("lib.sh", "V=1\n");
  ws.write("models/BUILD.toml", "\xEF\xBB\xBF[old]\r\ncommand = 'true'");
  ws.launch.folder = "models";
  ws.add("a", ". ../lib.sh; mkdir ../results; echo $V > ../results/v");
  CHECK(ws.exists("workspace.toml"));
  CHECK_MENTIONS(ws.read("models/BUILD.toml"), "'true'\r\n\r\n[a]\r\nmay_read = [\"//\"]\r\n");
  CHECK(ws.ran({":a"}) == "");
  ws.write("lib.sh", "V=2\n");
  CHECK(ws.ran({":a"}) == "a");
  CHECK(ws.output("models/a/results/v") == "2\n");
}

TEST_CASE("add names a stale target whose output the command needs") {
  const Project ws("made\n");
  ws.write("v", "1\n");
  ws.add("first", "cp v made");
  ws.write("v", "2\n");
  CHECK_MENTIONS(ws.add("second", "cp made copy", 1).err, "first run: mlbuild //:first");

  ws.write("made", "by hand\n");
  ws.add("second", "cp made copy");
  CHECK(ws.output("second/copy") == "2\n");
  CHECK(ws.ran() == "");
}

TEST_CASE("add copies the settings of libraries, and gives the command the variables that it asks for") {
  Project ws;
  ws.need_program("python3");
  ws.launch.env["TORCH_FLAG"] = "1";
  ws.launch.env["TORCH_API_KEY"] = "hunter2";
  ws.launch.env["DATA_KIND"] = "tiny";
  ws.launch.env["TERM"] = "xterm";
  ws.write("a.py",
           "import os\nos.getenv('TERM')\nopen('o', 'w').write(os.environ['TORCH_FLAG'] + "
           "os.environ['DATA_KIND'])\n");
  ws.add("a", "python3 a.py");
  CHECK_MENTIONS(ws.read("BUILD.toml"), "env = { TORCH_FLAG = \"1\" }\n");
  CHECK(ws.output("a/o") == "1tiny");
  ws.launch.env["TERM"] = "dumb";
  CHECK(ws.ran() == "");
  ws.launch.env["DATA_KIND"] = "full";
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/o") == "1full");
}

TEST_CASE("a command may remove its old outputs under add") {
  const Project ws("out\n");
  ws.write("out/model", "old\n");
  ws.add("a", "rm -rf out; mkdir out; echo new > out/model");
  CHECK(ws.output("a/out/model") == "new\n");
  CHECK(ws.read("out/model") == "old\n");
}

TEST_CASE("add passes over a target that lacks its data") {
  const Project ws;
  ws.write("workspace.toml", "");
  ws.write("BUILD.toml", "[use]\ninputs.x = 'absent'\ncommand = 'true'\n");
  CHECK_MENTIONS(ws.add("other", "echo 1 > made").err, "the outputs of //:use are left out");
}

TEST_CASE("add declares the network only for a command that used it") {
  const Project ws;
  ws.need_program("curl");
  ws.write("../served/file", "1\n");
  const FileServer server(ws, "../served");
  ws.add("offline", "echo 1 > one");
  CHECK_OMITS(ws.read("BUILD.toml"), "network");
  ws.add("online", "curl -sf " + server.url("file") + " > file");
  CHECK_MENTIONS(ws.read("BUILD.toml"), "network = true");
  CHECK(ws.ran({"//:online", "--force"}) == "online");
}

}  // namespace
}  // namespace mlbuild::test
