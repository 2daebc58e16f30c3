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

/// Clones of a repository with folders that a sparse checkout leaves out.
class Clones : public Repository {
 public:
  Clones() {
    shell("mkdir -p docs/deep tools; echo 1 > docs/deep/page; echo 2 > tools/run; echo 3 > notes");
    commit();
    write("docs/deep/page", "edited");
    head = commit();
    shell("git config uploadpack.allowFilter true");
  }

  void move_to_clone(const std::string& options, const std::string& then) {
    shell("git clone -q " + options + " file://$PWD ../clone; cd ../clone; " + then);
    top = path("../clone");
  }

  /// Such as "COMMIT trunk clean".
  std::string git_state() const {
    build({"//:clean", "--force"});
    const std::string runs = run({"runs", "--json"}).out;
    return json_at(runs, "/runs/0/git/commit") + " " + json_at(runs, "/runs/0/git/branch") + " " +
           json_at(runs, "/runs/0/git/state");
  }

  std::string head;
};

TEST_CASE("a sparse or partial clone is recorded with its commit, and as dirty only when it is") {
  const std::string cone = "git sparse-checkout set --cone tools";
  const std::string sparse_index = "git sparse-checkout set --cone --sparse-index tools";
  const std::vector<std::pair<std::string, std::string>> kinds{
      {"", cone},
      {"", "git sparse-checkout set --no-cone '/*' '!/docs/'"},
      {"", sparse_index},
      {"", "git update-index --split-index"},
      {"--depth 1", "true"},
      {"--filter=blob:none", "true"},
      {"--filter=tree:0", "true"},
      {"--filter=blob:none", "git config extensions.partialClone origin"},
      {"--filter=blob:none --sparse", cone},
      {"--filter=tree:0 --sparse --depth 1", sparse_index},
      {"",
       "git checkout -q --detach; mv ../clone ../main; git -C ../main worktree add -q ../clone trunk; "
       "cd ../clone; " +
           cone}};
  for (const auto& [options, then] : kinds) {
    INFO(options << "; " << then);
    Clones ws;
    ws.move_to_clone(options, then);
    CHECK(ws.git_state() == ws.head + " trunk clean");
    for (const char* change : {"echo x >> notes", "rm tools/run", "echo x > new; git add new"}) {
      INFO(change);
      ws.shell(change);
      CHECK(ws.git_state() == ws.head + " trunk dirty");
      ws.shell("git reset -q --hard");
    }
    ws.shell("git rm -q --cached clean.sh; git commit -q -m 'a source is not tracked'");
    CHECK(ws.git_state().ends_with(" dirty"));
  }
}

TEST_CASE("an edit to a file that a sparse checkout had left out makes it dirty") {
  Clones ws;
  ws.move_to_clone("", "git sparse-checkout set --cone tools");
  ws.write("docs/deep/page", "edited");
  CHECK(ws.git_state() == ws.head + " trunk clean");
  ws.write("docs/deep/page", "edited again");
  CHECK(ws.git_state() == ws.head + " trunk dirty");
}

TEST_CASE("a sparse partial clone is recorded where git does not work") {
  Clones ws;
  ws.move_to_clone("--filter=blob:none --sparse", "git config extensions.partialClone origin");
  ws.write("../broken/git", "#!/bin/sh\nexit 1\n", 0755);
  ws.put_first_on_path("../broken");
  CHECK(ws.git_state() == ws.head + " trunk clean");
}

TEST_CASE("a damaged repository does not stop a build") {
  const Repository ws;
  ws.commit();
  ws.shell("echo junk > .git/index; rm -rf .git/objects/??");
  ws.build_all();
}

}  // namespace
}  // namespace mlbuild::test
