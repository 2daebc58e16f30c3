#include <csignal>

#include "e2e/pipeline.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

/// Whether the text holds an escape sequence that sets a colour.
bool has_colour(const std::string& text) {
  for (size_t at = text.find("\x1b["); at != std::string::npos; at = text.find("\x1b[", at + 1)) {
    const size_t end = text.find_first_not_of("0123456789;", at + 2);
    if (end != std::string::npos && text[end] == 'm' && contains(text.substr(at, end - at), "3")) {
      return true;
    }
  }
  return false;
}

void wait_for_output(const TestWorkspace& ws, const std::string& name, const std::string& wanted) {
  wait_until(name + " to hold " + wanted,
             [&] { return ws.shell("cat mlbuild-out/" + name + " || true") == wanted; });
}

TEST_CASE("help has examples, and it and the version work outside a workspace") {
  const TestWorkspace ws;
  ws.remove("workspace.toml");
  const std::string help = ws.run({"--help"}).out;
  for (const char* word : {"mlbuild //", "init", "targets", "graph", "rules", "doctor", "shell", "clean",
                           "why", "lineage", "runs", "logs", "gc", "fsck"}) {
    CHECK_MENTIONS(help, word);
  }
  CHECK_MENTIONS(ws.run({"build", "--help"}).out, "--set");
  CHECK_MENTIONS(ws.run({"--version"}).out, "0.");
}

TEST_CASE("init starts a workspace that builds, and overwrites nothing") {
  const TestWorkspace ws;
  ws.remove("workspace.toml");
  ws.run({"init"});
  CHECK(ws.exists("workspace.toml"));
  CHECK(ws.ran() != "");

  ws.write("workspace.toml", "# mine\n");
  ws.write("BUILD.toml", "# mine too\n");
  ws.run({"init"}, TestWorkspace::kAnyStatus);
  CHECK(ws.read("workspace.toml") + ws.read("BUILD.toml") == "# mine\n# mine too\n");
}

TEST_CASE("the list of targets has their descriptions, and follows a pattern") {
  const Pipeline ws;
  ws.write("p/BUILD.toml", step("other", "true", "description = 'Says what it is for.'\nmanual = true"));
  const std::string all = ws.run({"targets"}).out;
  for (const char* word : {"//:clean", "//:fit", "//:score", "//p:other", "Says what it is for."}) {
    CHECK_MENTIONS(all, word);
  }
  CHECK_OMITS(ws.run({"targets", "//p:all"}).out, "//:fit");
}

TEST_CASE("the graph is drawn as text, DOT or Mermaid") {
  const Pipeline ws;
  const std::string text = ws.run({"graph", "//:fit"}).out;
  CHECK_MENTIONS(text, "//:clean");
  CHECK_OMITS(text, "//:score");
  const std::string dot = ws.run({"graph", "//:score", "--format", "dot"}).out;
  CHECK(dot.starts_with("digraph"));
  CHECK(occurrences(dot, "->") == 2);
  CHECK(occurrences(ws.run({"graph", "//:score", "--format", "mermaid"}).out, "-->") == 2);
}

TEST_CASE("every command answers with one JSON document when asked to") {
  const Pipeline ws;
  ws.build_all();
  for (Strings command : std::vector<Strings>{{"targets"},
                                              {"graph", "//..."},
                                              {"rules"},
                                              {"doctor"},
                                              {"why", "//:fit"},
                                              {"lineage", "//:fit"},
                                              {"runs"},
                                              {"logs", "//:fit"},
                                              {"fsck"},
                                              {"gc", "--max-size", "1G"},
                                              {"clean"}}) {
    INFO(command[0]);
    command.emplace_back("--json");
    CHECK(json_at(ws.run(command).out).size() > 2);
  }
}

TEST_CASE("without a terminal a build prints plain lines, all on standard error") {
  const Pipeline ws;
  ws.build({"//:clean"});
  const Outcome outcome = ws.run({"//:score"});
  CHECK(outcome.out.empty());
  CHECK(outcome.err.find_first_of("\x1b\r") == std::string::npos);
  for (const char* line : {"cached  //:clean", "ran     //:fit", "2 ran, 1 cached"}) {
    CHECK_MENTIONS(outcome.err, line);
  }
}

TEST_CASE("a step's output is streamed under its label while it runs") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("BUILD.toml",
           step("a", "echo early news; " + pause.command() + "; printf 'no line end'; : > $OUT"));
  Process build = ws.start({"//:a"});
  build.wait_for("early news");
  const std::string said = pause.finish(build).err;
  const size_t news = said.find("early news");
  const size_t line = said.rfind('\n', news) + 1;
  CHECK_MENTIONS(said.substr(line, news - line), "//:a");
  CHECK_MENTIONS(said, "no line end");
}

TEST_CASE("a quiet build shows only a failed step's output, and every run's log is kept") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           step("good", "echo chatter; : > $OUT") + step("bad", "seq -f 'line %g.' 3000; false"));
  const std::string said = ws.run({"//...", "-q", "-k"}, 1).err;
  CHECK_OMITS(said, "chatter");
  CHECK_MENTIONS(said, "line 3000.");
  CHECK_MENTIONS(ws.run({"logs", "//:good"}).out, "chatter");
  CHECK_MENTIONS(ws.run({"logs", "//:bad"}).out, "line 3000.");
}

TEST_CASE(
    "on a terminal a running step has a live line with its cpus and latest metrics, and Ctrl-C ends it") {
  TestWorkspace ws;
  const Pause pause;
  ws.write("BUILD.toml",
           step("train", R"(echo '{"step": 3, "loss": 0.625}' >> $MLBUILD_METRICS; )" + pause.command(),
                "params.epochs = 5"));
  ws.launch.on_terminal = true;
  Process build = ws.start({"//:train"});
  for (const char* word : {"\x1b[", "1 cpu", "3/5", "loss 0.625"}) {
    build.wait_for(word);
  }
  pause.wait_until_reached();
  build.type("\x03");
  CHECK(build.wait().status == 130);
  pause.wait_until_left();
}

TEST_CASE("a terminal gets colour unless NO_COLOR is set") {
  Pipeline ws;
  ws.launch.on_terminal = true;
  CHECK(has_colour(ws.run({"//..."}).err));
  ws.launch.env["NO_COLOR"] = "1";
  CHECK_FALSE(has_colour(ws.run({"//...", "--force"}).err));
  CHECK_FALSE(has_colour(ws.run({"//:absent"}, 2).err));
}

TEST_CASE("watching builds again at each edit, outlives a wrong declaration, and ends at an interrupt") {
  const TestWorkspace ws;
  const std::string declaration = step("a", "cat lib/*/*.txt > $OUT", "srcs = ['lib/**/*.txt']");
  ws.write("p/lib/x/one.txt", "1");
  ws.write("p/BUILD.toml", declaration);
  Process watch = ws.start({"//p:a", "--watch"});
  wait_for_output(ws, "p/a/out", "1");

  ws.shell("printf 2 > ../new; mv ../new p/lib/x/one.txt");
  wait_for_output(ws, "p/a/out", "2");
  ws.write("p/lib/y/two.txt", "3");
  wait_for_output(ws, "p/a/out", "23");
  ws.write("p/BUILD.toml", "[[[");
  watch.wait_for("p/BUILD.toml:1:");
  ws.write("p/BUILD.toml", replace_all(declaration, "cat ", "tac "));
  watch.wait_for(start_mark("a"), 4);
  ws.write("p/lib/y/two.txt", "4");
  wait_for_output(ws, "p/a/out", "24");

  watch.signal(SIGINT);
  CHECK(watch.wait().status == 130);
}

TEST_CASE("watching does not miss an edit made while a step runs") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("in", "first");
  ws.write("BUILD.toml",
           step("a", "if grep -q first in; then " + pause.command() + "; fi; cp in $OUT", "srcs = ['in']"));
  const Process watch = ws.start({"//:a", "--watch"});
  pause.wait_until_reached();
  ws.write("in", "second");
  pause.release();
  wait_for_output(ws, "a/out", "second");
}

}  // namespace
}  // namespace mlbuild::test
