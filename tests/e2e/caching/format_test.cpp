#include "support/locations.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

// The saved workspace is never made again: a new format adds its own, and must still open this one.
TEST_CASE("a workspace that was saved in format 1 opens whole") {
  const TestWorkspace ws;
  ws.shell("tar -xf " + shell_word(source_folder() + "/tests/e2e/format1.tar.gz"));
  ws.run({"fsck"});
  CHECK(ws.ran({"//:words"}) == "");
  CHECK(ws.output("words/file") == "b\na\n");
  CHECK_MENTIONS(ws.run({"logs", "//:sorted"}).out, "sorting");
  CHECK_MENTIONS(ws.run({"lineage", "list@production"}).out, "lines=2");
  ws.run({"lock", "--locked"});
  ws.run({"gc", "--max-size", "0"});
  ws.run({"model", "get", "list@1", "--to", "got"});
  CHECK(ws.read("got/list/words") == "a\nb\n");
  ws.run({"model", "register", "//:words", "words"});
  CHECK(json_at(ws.run({"model", "list", "--json"}).out, "/versions/1/name") == "words");
}

// Its other step needs a conda channel that was not saved; tests/action checks the action of that record.
TEST_CASE("a download that was recorded in format 1 is reproduced from its record") {
  TestWorkspace ws;
  ws.shell("tar -xf " + shell_word(source_folder() + "/tests/e2e/format1.tar.gz"));
  ws.remove("BUILD.toml");
  ws.write("../mirror/words.txt", "b\na\n");
  ws.launch.env["MLBUILD_MIRRORS"] = ws.path("../mirror");
  const std::string report = ws.run({"reproduce", "//:words", "--to", "again", "--json"}).out;
  CHECK(json_at(report, "/steps/0/verdict") == "same");
  CHECK(json_at(report, "/steps/0/notes") == "[]");
  CHECK(ws.read("again/file") == "b\na\n");
}

TEST_CASE("versions of data that were saved in format 1 are pulled, and the same bytes keep their version") {
  for (const char* lost : {".mlbuild", "cache"}) {
    INFO(lost);
    TestWorkspace ws;
    ws.shell("tar -xf " + shell_word(source_folder() + "/tests/e2e/data1.tar.gz"));
    ws.remove(lost);
    ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("cache");
    ws.run({"data", "pull"});
    CHECK(ws.shell("cat raw/a raw/sub/b single.txt") == "one\ntwo\nthree\n");
    ws.run({"data", "add", "raw", "single.txt"});
    CHECK_MENTIONS(ws.read("mlbuild-data/raw.toml"), "cad4f142482a79c7711873d2bd37e107");
    CHECK_MENTIONS(ws.read("mlbuild-data/single.txt.toml"), "3060e776b20228cbb5192ba13cfd93cc");
  }
}

}  // namespace
}  // namespace mlbuild::test
