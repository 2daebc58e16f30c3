#include "e2e/pipeline.h"
#include "support/pause.h"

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

std::string state_of_last_run(const TestWorkspace& ws) {
  return json_at(ws.run({"runs", "--json"}).out, "/runs/0/git/state");
}

std::string state_of_build(const TestWorkspace& ws) {
  ws.build({"//:a", "--force"});
  return state_of_last_run(ws);
}

TEST_CASE("a run that used code which is in no commit is dirty") {
  struct Case {
    std::string declared;
    std::string before_commit;
    std::string change;
  };
  const std::string forget = "git rm -q --cached $FILE; git commit -q -m forget";
  const std::string submodule =
      "git init -q ../lib; echo 1 > ../lib/a.py; git -C ../lib add -A; git -C ../lib commit -q -m lib; "
      "git -c protocol.file.allow=always submodule add -q ../lib src/lib; git config "
      "submodule.src/lib.ignore all";
  const std::vector<Case> cases{
      {"srcs = ['src/']", "true", "echo 1 > src/new.py"},
      {"srcs = ['src/']", "echo local.py > .gitignore", "echo 1 > src/local.py"},
      {"srcs = ['src/*.py']", "true", "echo 1 > src/new.py"},
      {"may_read = ['src/']", "true", "echo 1 > src/new.py"},
      {"inputs.code = 'src/'", "true", "echo 1 > src/new.py"},
      {"inputs.code = 'src/old.py'", "true", "FILE=src/old.py; " + forget},
      {"params_from = ['p.json']", "echo '{\"a\": 1}' > p.json", "FILE=p.json; " + forget},
      {"", "true", "FILE=BUILD.toml; " + forget},
      {"srcs = ['src/']", "true", "git update-index --assume-unchanged src/old.py; echo 2 >> src/old.py"},
      {"srcs = ['src/']", "true", "git update-index --skip-worktree src/old.py; echo 2 >> src/old.py"},
      {"", "true", "git update-index --assume-unchanged BUILD.toml; echo '# 2' >> BUILD.toml"},
      {"srcs = ['src/']", "echo 1 > real.py; ln -s ../real.py src/link.py", "FILE=real.py; " + forget},
      {"srcs = ['src/']", submodule, "echo 1 > src/lib/new.py"},
      {"srcs = ['src/']", submodule, "echo 2 >> src/lib/a.py"},
      {"srcs = ['src/']", submodule, "echo 2 >> src/lib/a.py; git -C src/lib commit -q -a -m later"},
      {"srcs = ['src/']", "true", "git init -q src/clone; echo 1 > src/clone/a.py"}};
  for (const Case& each : cases) {
    INFO(each.declared << "; " << each.change);
    const Repository ws;
    ws.write("src/old.py", "1\n");
    const bool is_shown = each.declared.starts_with("may_read");
    ws.write("BUILD.toml", step("a", is_shown ? "cat src/*.py > $OUT" : "echo > $OUT", each.declared));
    ws.shell(each.before_commit);
    ws.commit();
    CHECK(state_of_build(ws) == "clean");
    ws.shell(each.change);
    CHECK(state_of_build(ws) == "dirty");
  }
}

TEST_CASE("a run whose rule is in no commit is dirty") {
  const Repository ws;
  ws.write("BUILD.toml", "[a]\nrule = '//rules:touch'\n");
  ws.commit();
  ws.write("rules/BUILD.toml", "[rules.touch]\noutputs.o = 'o'\ncommand = 'echo > ${{outputs.o}}'\n");
  CHECK(state_of_build(ws) == "dirty");
  ws.commit();
  CHECK(state_of_build(ws) == "clean");
}

TEST_CASE("untracked data, unread files and converted line ends leave a run clean") {
  const Repository ws;
  ws.write("BUILD.toml",
           step("a", "cat run.sh > $OUT", "inputs.data = 'data/'\nmay_read = ['run.sh', 'notes/']"));
  ws.shell("echo 1 > run.sh; echo 'run.sh eol=crlf' > .gitattributes; mkdir notes; echo 1 > notes/old.py");
  ws.commit();
  ws.shell("rm run.sh; git checkout -q run.sh; mkdir data; echo 1 > data/rows.csv; echo 1 > notes/new.py");
  REQUIRE(ws.read("run.sh") == "1\r\n");
  CHECK(state_of_build(ws) == "clean");
}

TEST_CASE("a run is judged by the code that it got, whatever is edited during the build") {
  const Repository ws;
  const Pause pause;
  ws.write("code.py", "1\n");
  ws.write("BUILD.toml", step("first", "cat code.py > $OUT; " + pause.command(), "may_read = ['code.py']") +
                             step("a", "echo committed > $OUT", "inputs.i = ':first'"));
  ws.commit();
  SECTION("an edit after the step began") {
    Process build = ws.start({"//:first"});
    pause.wait_until_reached();
    ws.write("code.py", "2\n");
    CHECK(pause.finish(build).status == 0);
    CHECK(state_of_last_run(ws) == "clean");
  }
  SECTION("a declaration that is put back after it was read") {
    ws.shell("sed -i s/committed/edited/ BUILD.toml");
    Process build = ws.start({"//:a"});
    pause.wait_until_reached();
    ws.shell("git checkout -q BUILD.toml");
    CHECK(pause.finish(build).status == 0);
    CHECK(ws.output("a/out") == "edited\n");
    CHECK(state_of_last_run(ws) == "dirty");
  }
}

TEST_CASE("a damaged repository does not stop a build") {
  const Repository ws;
  ws.commit();
  ws.shell("echo junk > .git/index; rm -rf .git/objects/??");
  ws.build_all();
}

TEST_CASE("a SHA-256 repository is named as the cause, where mlbuild must know what git ignores") {
  const TestWorkspace ws;
  ws.need_program("git");
  ws.shell("git init -q --object-format=sha256");
  ws.write("BUILD.toml", step("a", "touch $OUT", "may_read = ['.']"));
  CHECK_MENTIONS(ws.run({":a"}, 1).err, "SHA-256");
}

}  // namespace
}  // namespace mlbuild::test
