#include "support/workspace.h"
#include "workspace/git/git.h"

namespace mlbuild::test {
namespace {

TEST_CASE("a submodule's or nested repository's files follow its own ignore rules") {
  const TestWorkspace ws;
  ws.write(".gitignore", "*.csv\nlib/\nhidden/\n");
  ws.write("broken/.git", "gitdir: ../nowhere\n");
  for (const std::string top : {"../origin", "nested", "nested/inner", "hidden"}) {
    ws.write(top + "/.gitignore", top == "nested/inner" ? "" : "*.log\n");
    ws.write(top + "/lib/kept.log", "");
    ws.shell("cd " + top +
             "; git init -q; git add -f .gitignore lib; git -c user.name=a -c user.email=a@b commit -qm a");
  }
  ws.shell("git init -q; git -c protocol.file.allow=always submodule -q add -f " + ws.path("../origin") +
           " deps/lib");
  const GitIgnore git(ws.top);
  for (const std::string top : {"deps/lib", "nested"}) {
    INFO(top);
    CHECK_FALSE(git.ignores(top, true));
    CHECK_FALSE(git.ignores(top + "/lib", true));
    CHECK_FALSE(git.ignores(top + "/lib/new.csv", false));
    CHECK_FALSE(git.ignores(top + "/lib/kept.log", false));
    CHECK(git.ignores(top + "/lib/new.log", false));
  }
  CHECK_FALSE(git.ignores("nested/inner/new.log", false));
  CHECK(git.ignores("hidden/lib/kept.log", false));
  CHECK(git.ignores("broken/new.csv", false));
  CHECK(git.ignores("deps/new.csv", false));
}

}  // namespace
}  // namespace mlbuild::test
