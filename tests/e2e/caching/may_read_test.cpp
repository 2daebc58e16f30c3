#include <csignal>
#include <random>

#include "e2e/every_sandbox.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

const char* const kAll = "may_read = ['.']";

TEST_IN_EVERY_SANDBOX(only_what_it_used, "under may_read, only what a step read, listed or missed counts") {
  ws.write("read", "1\n");
  ws.write("listed/one", "");
  ws.write("other/file", "");
  ws.write("BUILD.toml", step("a", "{ cat read; ls listed; cat local.cfg || true; } > $OUT", kAll));
  CHECK(ws.ran() == "a");
  ws.write("other/file", "edited");
  ws.write("new", "");
  ws.write("listed/one", "edited");
  CHECK(ws.ran() == "");
  ws.write("read", "2\n");
  CHECK(ws.build()["//:a"].reasons == "read changed");
  ws.write("listed/two", "");
  CHECK(ws.build()["//:a"].reasons == "listed/, which it listed, gained two");
  ws.write("local.cfg", "3\n");
  CHECK(ws.build()["//:a"].reasons == "local.cfg appeared");
  CHECK(ws.output("a/out") == "2\none\ntwo\n3\n");

  ws.shell("rm local.cfg listed/two; echo 1 > read");
  CHECK(ws.ran() == "");
  CHECK(ws.output("a/out") == "1\none\n");
}

TEST_CASE("may_read shows what it covers, ignored or not, but for its ! entries and the places of outputs") {
  const TestWorkspace ws;
  ws.shell("git init -q .; mkdir data; touch a.py b.log data/x data/y; echo old > out");
  ws.write(".gitignore", "*.log\ndata/\n");
  const auto shown = [&](const std::string& entries) {
    ws.write("BUILD.toml", step("a", "find . -type f | sort | xargs > $OUT", "may_read = " + entries));
    ws.build();
    return ws.output("a/out");
  };
  CHECK(shown("['.']") == "./.gitignore ./a.py ./b.log ./data/x ./data/y\n");
  CHECK(shown("['.', '!data/y', '!.gitignore']") == "./a.py ./b.log ./data/x\n");
  CHECK(shown("['*.log']") == "./b.log\n");
}

TEST_IN_EVERY_SANDBOX(own_copy,
                      "what a step does to its snapshot reaches neither the workspace nor the next step") {
  ws.write("kept", "1\n");
  ws.write("folder/gone", "2\n");
  ws.write("BUILD.toml", step("a", "echo spoiled >> kept; rm -r folder; touch extra; : > $OUT", kAll) +
                             step("b", "{ cat kept folder/gone; ls; } > $OUT", kAll));
  ws.build({":a"});
  ws.build({":b"});
  CHECK(ws.output("b/out") == "1\n2\nfolder\nkept\n");
  CHECK(ws.read("kept") == "1\n");
}

TEST_CASE("under may_read, files have their real times, and so have another step's") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           "[train]\noutputs.c = 'c/'\ncommand = 'mkdir c; for n in {1..12}; do sleep .02; echo $n > c/e$n; "
           "done'\n" +
               step("a", "{ ls -t c | sed 1q; ls -t x y; cat n; } > $OUT",
                    "may_read = ['.']\ninputs.c = { from = ':train', at = 'c' }"));
  ws.shell("echo 1 > x; echo 2 > y; touch n -d yesterday x");
  ws.build();
  CHECK(ws.output("a/out") == "e12\ny\nx\n");
  ws.shell("touch x; touch -d yesterday y; echo > n");
  ws.build();
  CHECK(ws.output("a/out") == "e12\nx\ny\n\n");
}

TEST_CASE("a step is stopped at a file of the workspace that may_read does not cover") {
  const TestWorkspace ws;
  ws.write("p/BUILD.toml", step("a", "cat ../local.json > $OUT || true", kAll));
  ws.build();
  ws.write("local.json", "1");
  CHECK_MENTIONS(ws.build({}, 1)["//p:a"].hints, "may_read = [\"../local.json\"]");
}

TEST_CASE("an edit while a step runs does not reach it, and makes it stale") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("in", "first");
  ws.write("BUILD.toml", step("a", pause.command() + "; cp in $OUT", kAll));
  Process build = ws.start({"//:a"});
  pause.wait_until_reached();
  ws.write("in", "second");
  CHECK(pause.finish(build).status == 0);
  CHECK(ws.output("a/out") == "first");
  CHECK(ws.build({"-n"})["//:a"].status == "stale");
}

TEST_CASE("where the kernel cannot watch, every file under may_read counts") {
  TestWorkspace ws;
  ws.launch.without_observation = true;
  ws.write("other", "1");
  ws.write("BUILD.toml", step("a", ": > $OUT", kAll));
  CHECK(ws.ran() == "a");
  CHECK(ws.ran() == "");
  ws.write("other", "2");
  CHECK(ws.ran() == "a");
  CHECK_MENTIONS(ws.run({"add", "b", "--", "true"}, 1).err, "does not let mlbuild watch");
}

TEST_CASE("Python's search for modules counts, and other files beside its script do not") {
  const TestWorkspace ws;
  ws.need_program("python3");
  ws.write("train.py", "import colorsys\nprint(hasattr(colorsys, 'MINE'))\n");
  ws.write("BUILD.toml", step("a", "python3 train.py > $OUT", kAll));
  ws.build();
  ws.write("serve.py", "");
  CHECK(ws.ran() == "");
  ws.write("colorsys.py", "MINE = 1\n");
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "True\n");
}

TEST_CASE("a result under may_read is shared, named in the lineage, and reproduced after edits and gc") {
  TestWorkspace first;
  TestWorkspace second;
  for (TestWorkspace* ws : {&first, &second}) {
    ws->launch.env["MLBUILD_REMOTE_CACHE"] = first.path("../shared");
    ws->write("lib/part.sh", "echo part\n");
    ws->write("BUILD.toml", step("a", "{ sh lib/part.sh; ls lib; } > $OUT", kAll));
  }
  second.write("notes.md", "mine");
  CHECK(first.ran() == "a");
  CHECK(second.ran() == "");
  for (const TestWorkspace* ws : {&first, &second}) {
    CHECK_MENTIONS(ws->run({"lineage", "//:a"}).out, "lib/part.sh");
    ws->shell("echo broken > lib/part.sh; touch lib/more");
    ws->run({"gc", "--max-size", "1G"});
    ws->run({"reproduce", "//:a"});
  }
  CHECK(second.build({"-n"})["//:a"].status == "stale");
}

TEST_CASE("a checkpoint resumes across an edit to a file that the step did not read, and no other") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("rate", "1\n");
  ws.write("BUILD.toml", step("a",
                              "s=$MLBUILD_CHECKPOINT/s; cat rate >> $s; if [ $(wc -l < $s) = 1 ]; then " +
                                  pause.command() + "; fi; cp $s $OUT",
                              "may_read = ['.']\ncheckpoint = true"));
  Process killed = ws.start({"//:a"});
  pause.wait_until_reached();
  killed.signal(SIGKILL);
  killed.wait();
  pause.wait_until_left();
  std::string expected = "1\n1\n";
  SECTION("unread") {
    ws.write("notes.md", "");
  }
  SECTION("read") {
    ws.write("rate", "2\n");
    expected = "2\n";
  }
  Process again = ws.start({"//:a"});
  CHECK(pause.finish(again).status == 0);
  CHECK(ws.output("a/out") == expected);
}

TEST_CASE("may_read is followed by --watch") {
  const TestWorkspace ws;
  ws.write("lib/value", "first");
  ws.write("BUILD.toml", step("a", "cat lib/* > $OUT", kAll));
  Process watch = ws.start({"//:a", "--watch"});
  watch.wait_for("watching for changes");
  ws.write("lib/zone", "+second");
  wait_until("the new file", [&] { return ws.shell("cat mlbuild-out/a/out || true") == "first+second"; });
  watch.signal(SIGINT);
  CHECK(watch.wait().status == 130);
}

TEST_CASE("what a build itself writes in the workspace does not make --watch build again") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "false", kAll));
  Process watch = ws.start({"//:a", "--watch", "--summary", "summary.md", "--profile", "profile.json"});
  watch.wait_for("watching for changes");
  watch.signal(SIGINT);
  const std::string err = watch.wait().err;
  CHECK_MENTIONS(err, "never built");
  CHECK_OMITS(err, "its last run did not succeed");
}

TEST_CASE("after random edits under may_read, a build gives what the command gives by hand") {
  const Strings paths{"a", "b", "d/a", "d/b", "d/e/a", "f/a"};
  const Strings uses{"cat @",
                     "test -e @ && echo is",
                     "test -d @ && echo folder",
                     "ls @",
                     "wc -c < @",
                     "test -x @ && echo program",
                     "cat d/../@",
                     "mv @ moved && ls -R moved && rm -r moved",
                     "echo more >> @ && cat @",
                     "rm -r @ && echo removed",
                     "mkdir @ && echo made"};
  const Strings edits{"mkdir -p $(dirname @); echo # > @", "rm -rf @", "test ! -f @ || chmod +x @",
                      "rm -rf @; mkdir -p @; echo # > @/inner"};
  for (unsigned seed = 1; seed <= 6; ++seed) {
    std::mt19937 random(seed);
    const auto pick = [&](const Strings& choices) {
      const std::string& path = paths[random() % paths.size()];
      return replace_all(choices[random() % choices.size()], "@",
                         random() % 4 == 0 ? path.substr(0, 1) : path);
    };
    const TestWorkspace ws;
    std::string script;
    for (int line = 0; line < 4; ++line) {
      script += pick(uses) + "\n";
    }
    ws.write("p/run.sh", script + "true\n");
    ws.write("p/BUILD.toml", step("a", "bash run.sh > $OUT 2> /dev/null", kAll));
    for (int round = 0; round < 20; ++round) {
      const std::string edit = replace_all(pick(edits), "#", std::to_string(random() % 3));
      INFO("seed " << seed << ", " << edit << "\n" << script);
      // As in git, a folder is there only while it holds a file.
      ws.shell("cd p; (" + edit + ") 2> /dev/null || true; find . -type d -empty -delete");
      ws.build();
      REQUIRE(ws.output("p/a/out") ==
              ws.shell("rm -rf ../copy; cp -r p ../copy; cd ../copy; bash run.sh 2> /dev/null"));
    }
  }
}

TEST_CASE("an output is the one match of its glob") {
  const TestWorkspace ws;
  const auto declare = [&](const std::string& command) {
    ws.write("BUILD.toml",
             "[a]\nmay_read = ['.']\noutputs.ckpt = { path = 'last', from = 'logs/**/last' }\ncommand = " +
                 quote(command));
  };
  ws.write("logs/by-hand/last", "old\n");
  declare("mkdir -p logs/1/x; echo new > logs/1/x/last");
  ws.build();
  CHECK(ws.output("a/last") == "new\n");
  declare("mkdir -p logs/{1,2}; touch logs/{1,2}/last");
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "matches 2 paths: logs/1/last, logs/2/last");
  declare("echo 1 > best");
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].hints, "it wrote best");
}

TEST_CASE("a pattern in pass_env takes the variables that it matches, and their values count") {
  TestWorkspace ws;
  ws.launch.env["APP_ONE"] = "1";
  ws.launch.env["OTHER"] = "x";
  ws.write("BUILD.toml", step("a", "echo ${APP_ONE-} ${APP_TWO-} ${OTHER-} > $OUT", "pass_env = ['APP_*']"));
  ws.build();
  ws.launch.env["OTHER"] = "y";
  CHECK(ws.ran() == "");
  ws.launch.env["APP_TWO"] = "2";
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "1 2\n");
}

}  // namespace
}  // namespace mlbuild::test
