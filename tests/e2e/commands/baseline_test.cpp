#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// //:train adds up `code`, its param and the files of data/. //:test reports that sum as its score.
class Branching : public TestWorkspace {
 public:
  explicit Branching(const std::string& reads = "may_read = ['.']") {
    need_program("git");
    write("../home/.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n");
    write("code", "1\n");
    write("data/part", "10\n");
    write("BUILD.toml",
          step("train", "cat code data/* | awk '{ sum += $1 } END { print sum + ${{params.p}} }' > $OUT",
               "params = { p = 0 }\n" + reads) +
              step("test", R"(echo "{\"score\": $(cat ${{inputs.model}})}" | tee $OUT >> $MLBUILD_METRICS)",
                   "inputs = { model = ':train' }"));
    shell("git init -q -b main");
  }

  void commit() const { shell("git add -A; git commit -q -m change"); }

  /// As JSON.
  std::string baseline(const std::string& revision = "main") const {
    return json_at(run({"//:test", "-n", "--baseline", revision, "--json"}).out,
                   "/targets/~1~1:test/baseline");
  }
};

TEST_CASE("a baseline shows a revision's cached metrics, and runs and changes nothing for them") {
  for (const char* reads : {"may_read = ['.']", "srcs = ['code', 'data']"}) {
    INFO(reads);
    const Branching ws(reads);
    ws.write(".gitignore", "data/\n");
    ws.commit();
    ws.build();
    ws.write("code", "2\n");
    ws.write("BUILD.toml",
             ws.read("BUILD.toml") + step("new", R"(echo '{"n": 1}' | tee $OUT >> $MLBUILD_METRICS)"));
    const std::string status = ws.shell("git status --porcelain; git reflog");

    const Outcome outcome =
        ws.run({"//...", "--set", "//:train.p=100", "--baseline", "main", "--summary", "../summary.md"});
    CHECK_MENTIONS(outcome.err, "score 112 (11 at main)");
    CHECK_MENTIONS(outcome.err, "n 1 (no stored result at main)");
    CHECK_MENTIONS(outcome.err, "3 ran, 0 cached");
    CHECK_MENTIONS(ws.read("../summary.md"), "| score | 112 | 11 | +101 |");
    CHECK_MENTIONS(ws.read("../summary.md"), "| n | 1 | no stored result |");
    CHECK(ws.baseline() == R"({"score":11})");
    CHECK(ws.output("train/out") == "112\n");
    CHECK(ws.shell("git status --porcelain; git reflog") == status);
    CHECK(ws.shell("find .mlbuild/revisions -mindepth 1 -type d").empty());

    // Ignored data is today's, and the revision was never built with it.
    ws.write("data/part", "20\n");
    CHECK(ws.baseline() == "null");
  }
}

TEST_CASE("a baseline takes tracked data at the revision's version") {
  const Branching ws;
  ws.run({"data", "add", "data"});
  ws.commit();
  ws.build();
  ws.write("data/part", "20\n");
  ws.run({"data", "add", "data"});
  ws.commit();
  ws.build();
  CHECK(ws.baseline("HEAD~") == R"({"score":11})");
  CHECK(ws.baseline("HEAD") == R"({"score":21})");
  CHECK(ws.read("data/part") == "20\n");
}

TEST_CASE("a baseline takes the repository's files above the workspace from the revision too") {
  Branching ws;
  ws.write("inner/workspace.toml", "");
  ws.write("inner/BUILD.toml",
           step("test", R"(echo "{\"score\": $(cat ../code)}" | tee $OUT >> $MLBUILD_METRICS)",
                "may_read = ['.']"));
  ws.commit();
  ws.top += "/inner";
  ws.build();
  ws.write("../code", "2\n");
  ws.build();
  CHECK(ws.baseline() == R"({"score":1})");
}

TEST_CASE("a baseline finds in the shared cache what another clone built") {
  Branching ws;
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../shared");
  ws.commit();
  ws.build();
  ws.shell("git checkout -q -b change; echo 2 > code; git commit -qam more; git clone -q . ../clone");
  ws.top += "/../clone";
  CHECK(ws.baseline("origin/main") == R"({"score":11})");
  CHECK(ws.baseline("HEAD") == "null");
}

TEST_CASE("a wrong baseline is an error before anything runs, and a faulty one is only a note") {
  const Branching ws;
  const std::string declarations = ws.read("BUILD.toml");
  ws.write("BUILD.toml", "[broken");
  ws.commit();
  ws.write("BUILD.toml", declarations);
  for (const char* revision : {"mian", "main~5", "main:code", ""}) {
    CHECK_MENTIONS(ws.run({"//...", "--baseline", revision}, 2).err, "is not a commit");
  }
  CHECK(!ws.exists("mlbuild-out"));

  const std::string printed = ws.run({"//...", "--baseline", "main"}).err;
  CHECK_MENTIONS(printed, "there is no baseline at main");
  CHECK_MENTIONS(printed, "score 11 (no stored result at main)");

  ws.remove(".git");
  CHECK_MENTIONS(ws.run({"//...", "--baseline", "main"}, 2).err, "no git repository");
}

}  // namespace
}  // namespace mlbuild::test
