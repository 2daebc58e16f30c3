#include "e2e/every_sandbox.h"

namespace mlbuild::test {
namespace {

const std::string kTarget = R"([a]
params.v = 0
outputs = { file = 'file', logs = 'logs/' }
command = 'echo ${{params.v}} > file; mkdir logs; echo a${{params.v}} > logs/a; echo b${{params.v}} > logs/b'
)";

/// Each file that has been set aside, with its text.
std::string set_aside(const TestWorkspace& ws) {
  return ws.shell(
      "shopt -s nullglob; for d in mlbuild-out/.set-aside/*; do (cd $d; grep -rH '' *); done | sort");
}

TEST_CASE("what a user added or edited in mlbuild-out is set aside") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", kTarget);
  ws.build();
  ws.shell("cd mlbuild-out/a; echo mine > notes.md; echo edited > logs/a; cp logs/b logs/best");
  std::string said;
  SECTION("by a new result") {
    said = ws.build({"--set", "//:a.v=1"}).err;
    CHECK(files_below(ws.path("mlbuild-out/a")) == Strings{"file", "logs/a", "logs/b"});
  }
  SECTION("by a hit that restores the outputs") {
    said = ws.build().err;
    CHECK(ws.output("a/logs/a") == "a0\n");
  }
  SECTION("by clean") {
    said = ws.run({"clean"}).err;
    CHECK_FALSE(ws.exists("mlbuild-out/a"));
    ws.run({"clean"});
  }
  CHECK_MENTIONS(said, "a/notes.md");
  CHECK(set_aside(ws) == "a/logs/a:edited\na/logs/best:b0\na/notes.md:mine\n");
}

TEST_CASE("mlbuild's own outputs are never set aside") {
  const TestWorkspace ws;
  ws.write("p/BUILD.toml", kTarget + step("m", "date +%N > $OUT", "matrix.n = [1, 2]\ncache = false"));
  ws.build();
  ws.run({"gc", "--max-size", "0"});
  ws.write("p/BUILD.toml", "[a]\noutputs.renamed = 'r'\ncommand = 'echo > r'\n" +
                               step("m", "date +%N > $OUT", "matrix.n = [1]"));
  ws.build();
  CHECK(set_aside(ws) == "");
  ws.run({"clean"});
  CHECK_FALSE(ws.exists("mlbuild-out"));
}

TEST_CASE("a user's file is set aside from a member that leaves, from an each, and from a folder's place") {
  const TestWorkspace ws;
  const auto declare = [&](const std::string& members) {
    ws.write("BUILD.toml", step("m", "echo 1 > $OUT", "matrix.n = " + members) +
                               "[e]\ninputs.i = 'in/'\neach = 'i'\noutputs.d = 'd/'\n"
                               "command = 'cp ${{inputs.i}}/* ${{outputs.d}}'");
  };
  ws.write("in/1", "1\n");
  declare("[1, 2]");
  ws.build();
  ws.shell("cd mlbuild-out; echo x > m/n=2/plot; echo y > e/d/notes; echo z > p");
  ws.write("in/2", "2\n");
  ws.write("p/BUILD.toml", step("a", "echo > $OUT"));
  declare("[1]");
  ws.build();
  CHECK(set_aside(ws) == "e/d/notes:y\nm/n=2/plot:x\np:z\n");
  CHECK(files_below(ws.path("mlbuild-out/e")) == Strings{"d/1", "d/2"});
}

}  // namespace
}  // namespace mlbuild::test
