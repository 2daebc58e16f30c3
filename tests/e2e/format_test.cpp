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

}  // namespace
}  // namespace mlbuild::test
