#include "e2e/pipeline.h"

namespace mlbuild::test {
namespace {

class Repository : public Pipeline {
 public:
  Repository() {
    need_program("git");
    write("../home/.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n");
    shell("git init -q -b trunk");
  }

  /// Returns the commit's id.
  std::string commit() const {
    return shell("git add -A; git commit -q --allow-empty -m change; git rev-parse HEAD").substr(0, 40);
  }

  /// Runs //:clean, and gives its record.
  std::string record() const {
    build({"//:clean", "--force"});
    return run({"lineage", "//:clean", "--json"}).out;
  }
};

TEST_CASE("a run records the commit and whether the tree was clean, and neither is in the key") {
  const Repository ws;
  const std::string first = ws.commit();
  CHECK_MENTIONS(ws.record(), first);
  CHECK_OMITS(ws.record(), "dirty");

  const std::string second = ws.commit();
  ws.write("fit.sh", "# not committed");
  CHECK(ws.ran({"//:clean"}) == "");
  CHECK_MENTIONS(ws.record(), second);
  CHECK_MENTIONS(ws.record(), "dirty");
}

TEST_CASE("nothing that a build makes shows in git status") {
  const Repository ws;
  ws.commit();
  ws.build_all();
  CHECK(ws.shell("git status --porcelain") == "");
  ws.run({"clean"});
  ws.build();
  CHECK(ws.shell("git status --porcelain") == "");
}

TEST_CASE("a build works on an unborn branch") {
  const Repository ws;
  CHECK_MENTIONS(ws.record(), "unborn");
}

TEST_CASE(
    "a build records its commit in a worktree, a shallow clone, on a detached head and in a subfolder") {
  Repository ws;
  ws.commit();
  const std::string commit = ws.commit();
  const std::string origin = ws.top;
  ws.shell(
      "git worktree add -q ../tree; git clone -q --depth 1 file://$PWD ../shallow; git checkout -q --detach");
  ws.shell("mkdir inner; cp *.* inner");
  for (const char* folder : {"/../tree", "/../shallow", "/.", "/inner"}) {
    INFO(folder);
    ws.top = origin + folder;
    CHECK_MENTIONS(ws.record(), commit);
  }
}

TEST_CASE("a damaged repository does not stop a build") {
  const Repository ws;
  ws.commit();
  ws.shell("echo junk > .git/index; rm -rf .git/objects/??");
  ws.build_all();
}

}  // namespace
}  // namespace mlbuild::test
