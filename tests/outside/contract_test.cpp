// What every executor promises. A new kind is added to kCommandExecutors and to `Executing`.

#if MLBUILD_CATCH_VERSION >= 3
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#endif

#include <csignal>
#include <string>

#include "base/parallel.h"
#include "outside/executing.h"

namespace mlbuild::test {
namespace {

const Strings kCommandExecutors{"local", "slurm", "ssh", "kubernetes"};

Strings all_executors() {
  Strings kinds = kCommandExecutors;
  kinds.emplace_back("fetch");
  return kinds;
}

/// Its target //:a gives the same file on every executor: from a command, or for fetch from ../original.
class OneFile : public Executing {
 public:
  explicit OneFile(const std::string& kind) : Executing(kind == "fetch" ? "local" : kind) {
    write("../original", "bytes\n");
    const std::string copy =
        kind == "fetch" ? "rule = 'fetch'\nparams.urls = ['file://" + path("../original") +
                              "']\nparams.sha256 = '" + shell("sha256sum ../original").substr(0, 64) + "'\n"
                        : "outputs.file = 'file'\ncommand = 'tool > ${{outputs.file}}'\n";
    install("tool", "echo bytes");
    write("BUILD.toml", "[a]\n" + copy + step("use", "cat ${{inputs.a}} > $OUT", "inputs.a = ':a'"));
  }

  void break_it() const {
    remove("../original");
    install("tool", "echo byt; exit 1");
  }

  void mend_it() const {
    write("../original", "bytes\n");
    install("tool", "echo bytes");
  }
};

TEST_CASE("every executor gives a step with auto cpus its threads, and the result is a hit") {
  const std::string kind = GENERATE(from_range(kCommandExecutors));
  INFO(kind);
  const Executing ws(kind);
  ws.write("BUILD.toml", step("a", "echo $OMP_NUM_THREADS > $OUT", "resources.cpus = 'auto'"));
  CHECK(ws.build_there().ran() == "a");
  CHECK(ws.output("a/out") == (kind == "slurm" ? "1" : std::to_string(processor_count())) + "\n");
  CHECK(ws.build_there().ran() == "");
}

TEST_CASE("every executor is sent the ignored files and the variables that a step uses, and no others") {
  const std::string kind = GENERATE(from_range(kCommandExecutors));
  INFO(kind);
  Executing ws(kind);
  ws.shell("git init -q .; printf 'data/\\nunused\\n' > .gitignore");
  ws.write("data/1.csv", "1\n");
  ws.write("unused", "never sent");
  ws.launch.env["SEED"] = "7";
  ws.write("BUILD.toml",
           step("a", "{ cat data/*; ls | grep unused; echo $SEED; } > $OUT", "may_read = ['.']"));
  ws.build_there();
  CHECK(ws.output("a/out") == "1\nunused\n7\n");
  ws.write("unused", "edited");
  CHECK(ws.build_there().ran() == "");
  ws.write("data/2.csv", "2\n");
  CHECK(ws.build_there().starts("a") == 1);
  CHECK(ws.output("a/out") == "1\n2\nunused\n7\n");
}

TEST_CASE("no executor lets a step go on without a file that this machine has") {
  const std::string kind = GENERATE(from_range(kCommandExecutors));
  INFO(kind);
  const Executing ws(kind);
  const std::string observed = "may_read = ['.']";
  const auto reads = [](const std::string& path) { return "{ cat " + path + " || echo none; } > $OUT"; };
  ws.write("BUILD.toml",
           step("declared", reads("local.cfg")) + step("hides", reads("local.cfg"), "srcs = ['!local.cfg']") +
               step("above", reads("../above.cfg"), observed) + step("home", reads("~/home.cfg"), observed) +
               step("makes", "test -e ~/made || mkdir ~/made; mkdir -p ../made; touch $OUT", observed));
  ws.shell("mkdir -p ~/made ../made");
  ws.build_there();
  CHECK(ws.build_there().ran() == "");

  ws.shell("git init -q .; echo here | tee local.cfg ../above.cfg ~/home.cfg");
  ws.write("BUILD.toml", ws.read("BUILD.toml") + step("git", reads(".git/HEAD"), observed) +
                             step("no_git", reads(".git/HEAD"), "may_read = ['.', '!//.git']"));
  const Report report = ws.build_there({"-k"}, 1);
  CHECK_MENTIONS(report["//:declared"].hints, "srcs = [\"local.cfg\"]");
  CHECK_MENTIONS(report["//:declared"].hints, "\"!local.cfg\"");
  CHECK(ws.output("hides/out") + ws.output("no_git/out") == "none\nnone\n");
  for (const auto& [name, path] : {std::pair("above", "above.cfg"), {"home", "home.cfg"}, {"git", ".git"}}) {
    if (const std::string error = report[std::string("//:") + name].error; error.empty()) {
      CHECK(ws.output(std::string(name) + "/out") != "none\n");
    } else {
      CHECK_MENTIONS(error, path);
    }
  }
}

TEST_CASE("every executor keeps the order of files' times") {
  const std::string kind = GENERATE(from_range(kCommandExecutors));
  INFO(kind);
  const Executing ws(kind);
  ws.shell("mkdir own; touch own/b; touch -d yesterday own/a own/c");
  ws.write("BUILD.toml",
           "[train]\noutputs.c = 'c/'\ncommand = 'mkdir c; touch c/{1..200}; touch -d 2001-01-01 c/*; touch "
           "c/7'\n" +
               step("a", "for d in c own; do set -- $(ls -t $d); echo $1; done > $OUT",
                    "may_read = ['own']\ninputs.c = { from = ':train', at = 'c' }"));
  ws.build_there();
  CHECK(ws.output("a/out") == "7\nb\n");
  CHECK(ws.build_there().ran() == "");
}

TEST_CASE("every executor runs the shares of a folder, and only the new ones") {
  const std::string kind = GENERATE(from_range(kCommandExecutors));
  INFO(kind);
  const Executing ws(kind);
  ws.write("texts/1", "one\n");
  ws.write("texts/2", "two\n");
  ws.write("BUILD.toml",
           "[a]\ninputs.d = 'texts/'\neach = 'd'\noutputs.o = 'o/'\n"
           "command = 'cd ${{inputs.d}}; for f in *; do tool | cat - $f > ${{outputs.o}}/$f; done'\n");
  CHECK_MENTIONS(ws.build_there()["//:a"].reasons, "2 of 2 shares ran");
  ws.write("texts/3", "three\n");
  CHECK_MENTIONS(ws.build_there()["//:a"].reasons, "1 of 3 shares ran");
  CHECK(ws.output("a/o/1") + ws.output("a/o/3") == "remote one\none\nremote one\nthree\n");
  CHECK(ws.build_there().ran() == "");
}

TEST_CASE("every executor's success is stored and recorded, and runs again only when asked") {
  const std::string kind = GENERATE(from_range(all_executors()));
  INFO(kind);
  const OneFile ws(kind);
  CHECK(ws.build_there({":a", "-n"})["//:a"].status == "stale");
  CHECK(ws.build_there({":a"}).ran() == "a");
  CHECK_MENTIONS(ws.run({"lineage", "//:a", "--full"}).out, "executor=" + ws.executor);
  ws.remove("mlbuild-out");
  CHECK(ws.build_there({":a"}).ran() == "");
  CHECK(ws.output("a/file") == "bytes\n");
  CHECK(ws.build_there({":a", "--force"}).ran() == "a");
  CHECK(ws.build_there({":a", "--check"}).ran() == "a");
}

TEST_CASE("every executor's failure is recorded, gives no output, and is not cached") {
  const std::string kind = GENERATE(from_range(all_executors()));
  INFO(kind);
  const OneFile ws(kind);
  ws.break_it();
  const Report report = ws.build_there({}, 1);
  CHECK(report.with_status("failed") == "a");
  CHECK(report.with_status("skipped") == "use");
  CHECK_FALSE(ws.exists("mlbuild-out/a/file"));
  CHECK_MENTIONS(ws.run({"runs"}).out, "failed");
  ws.mend_it();
  CHECK(ws.build_there().ran() == "a use");
  CHECK(ws.output("use/out") == "bytes\n");
}

TEST_CASE("every executor shows a step what it may read, and says what it used") {
  const Executing ws(GENERATE(from_range(kCommandExecutors)));
  INFO(ws.executor);
  ws.write("lib/read", "1\n");
  ws.write("lib/unread", "");
  ws.write("BUILD.toml", step("a", "cat lib/read > $OUT", "may_read = ['.']"));
  CHECK(ws.build_there().ran() == "a");
  ws.write("lib/unread", "edited");
  CHECK(ws.build_there().ran() == "");
  ws.write("lib/read", "2\n");
  CHECK(ws.build_there()["//:a"].reasons == "lib/read changed");
  CHECK(ws.output("a/out") == "2\n");
  ws.remove("lib");
  ws.run({"reproduce", "//:a"});
}

TEST_CASE("every executor runs a step the same way") {
  Executing ws(GENERATE(from_range(kCommandExecutors)));
  INFO(ws.read("workspace.toml"));
  ws.launch.env["PASSED"] = "passed on";
  ws.launch.env["HIDDEN"] = "hunter2";
  ws.write("lib/part.sh", "echo part\n", 0755);
  ws.write("undeclared", "");
  ws.shell("mkdir -p data/empty; head -c 9M /dev/urandom > data/large; echo small > data/small");
  ws.write("BUILD.toml", R"([make]
srcs = ["lib/", "!undeclared"]
inputs.data = { from = "data/", at = "../data" }
params = { words = ["it's", "a\tb"], table = { x = nan } }
pass_env = ["PASSED"]
secrets = ["HIDDEN"]
outputs.all = "all/"
command = """test ! -e undeclared; echo "secret $HIDDEN" ${#HIDDEN}; cp -r ../data ${{outputs.all}}; ln -s data ${{outputs.all}}/link
{ lib/part.sh; printf '[%s]' ${{params.words}} ${{params.table}} "$PASSED"; } > ${{outputs.all}}/text
echo '{"step": 1, "loss": 0.5}' >> $MLBUILD_METRICS"""
)" + step("use", "{ tool; cat ${{inputs.all}}/link/small; } > $OUT", "inputs.all = ':make'"));
  const Report first = ws.build_there();
  CHECK(first.ran() == "make use");
  CHECK(first["//:make"].metrics.at("loss") == 0.5);
  CHECK_MENTIONS(first.err, "secret *** 7");
  CHECK_MENTIONS(first.err, "and cost");
  CHECK(ws.output("make/all/text") == "part\n[it's][a\tb][{\"x\": NaN}][passed on]");
  CHECK(ws.output("use/out") == "remote one\nsmall\n");
  ws.shell("diff -r data mlbuild-out/make/all/data");
  CHECK(ws.shell("grep -rl hunter2 .mlbuild ../ssh/.cache 2>/dev/null || true") == "");
  const std::string lineage = ws.run({"lineage", "//:use", "--full"}).out;
  for (const std::string& fact :
       Strings{"executor=" + ws.executor, "cost=", "seconds_queued=", "seconds_transfer="}) {
    CHECK_MENTIONS(lineage, fact);
  }

  const Report second = ws.build_there();
  CHECK(second.ran() == "");
  CHECK_MENTIONS(second.err, "and a cost of");
  ws.install("tool", "echo remote two");
  CHECK_MENTIONS(ws.build_there()["//:use"].reasons, "tool changed");
  CHECK(ws.build_there({"--check"}).ran() == "make use");

  ws.write("BUILD.toml",
           step("fails", "echo about to; exit 3") + step("slow", "sleep 100", "timeout = '1s'"));
  const Report failed = ws.build_there({"-k"}, 1);
  CHECK(failed["//:fails"].error == "exit status 3");
  CHECK_MENTIONS(failed["//:slow"].error, "timed out");
  CHECK_MENTIONS(ws.run({"logs", "//:fails"}).out, "about to");
}

TEST_CASE("what a failed step wrote comes back from every executor, with its warnings") {
  Executing ws(GENERATE(from_range(kCommandExecutors)));
  ws.write("BUILD.toml",
           step("a", "echo 1 > $OUT; echo 2 > beside; echo careful >> $MLBUILD_WARNINGS; false"));
  const TargetReport report = ws.build_there({}, 1)["//:a"];
  CHECK_MENTIONS(report.hints, "mlbuild get");
  CHECK(report.warnings == "careful");
  ws.run({"get", "//:a", "--to", "got"});
  CHECK(ws.read("got/out") + ws.read("got/beside") == "1\n2\n");
}

TEST_CASE("the unnamed outputs of an observed step come back from every executor") {
  Executing ws(GENERATE(from_range(kCommandExecutors)));
  ws.write("BUILD.toml", step("a", "mkdir d; for f in $OUT d/x beside; do echo 1 > $f; done; ln -s d/x last",
                              "may_read = ['.']"));
  ws.build_there();
  CHECK(ws.shell("cd mlbuild-out/a; cat beside d/x; readlink last") == "1\n1\nd/x\n");
}

TEST_CASE("an interrupt or a cancellation stops a step on every executor, and its checkpoint lasts") {
  const Executing ws(GENERATE(from_range(kCommandExecutors)));
  INFO(ws.read("workspace.toml"));
  const Pause pause;
  ws.declare_training(pause);
  SECTION("interrupt") {
    Process build = ws.start_there();
    build.wait_for("trained 2");
    pause.wait_until_reached();
    build.signal(SIGINT);
    CHECK(build.wait().status == 130);
  }
  SECTION("detach and cancel") {
    CHECK(ws.run({"//:train", "--detach", "--executor", ws.executor}).out == "1\n");
    Process follower = ws.start({"logs", "-f", "--build", "1"});
    pause.wait_until_reached();
    ws.wait_for_a_run("running");
    ws.run({"cancel", "1"});
    CHECK_MENTIONS(follower.wait().out, "interrupted");
  }
  pause.wait_until_left();
  CHECK_MENTIONS(ws.run({"runs"}).out, "cancelled");
  const Report report = ws.build_there();
  CHECK_MENTIONS(report["//:train"].reasons, "resumed");
  CHECK_OMITS(report.err, "trained 1");
  CHECK(ws.output("train/out") == "1\n2\n3\n");
}

}  // namespace
}  // namespace mlbuild::test
