#include "support/workspace.h"

namespace mlbuild::test {
namespace {

class Experiments : public TestWorkspace {
 public:
  Experiments() {
    need_program("git");
    write("../home/.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n");
    shell("git init -q -b trunk");
  }

  void commit() const { shell("git add -A; git commit -q --allow-empty -m change"); }

  /// The number of the latest run.
  std::string latest() const { return json_at(run({"runs", "--json"}).out, "/runs/0/run"); }

  /// The names, modes and bytes of the user's files.
  std::string files() const {
    return shell(
        "find . -name .git -prune -o -name .mlbuild -prune -o -name mlbuild-out -prune -o "
        "-printf '%p %m\\n' -type f -exec cksum {} + | sort");
  }
};

const std::string kMayReadAll = "may_read = ['.']\n";

TEST_CASE("apply brings back uncommitted code and params, upstream too, and --undo takes that back") {
  const Experiments ws;
  const std::string declared =
      "# Fit.\n" +
      step("a", "sh t.sh > $OUT; echo ${{params.lr}} >> $OUT",
           kMayReadAll + "params = { lr = 0.1 }  # small") +
      step("b", "cat ${{inputs.a}} p.yaml > $OUT", "inputs.a = ':a'\nparams_from = ['p.yaml#test']");
  ws.write("BUILD.toml", declared);
  ws.write("p.yaml", "other: 1\ntest:\n  k: 5   # folds\n");
  ws.write("t.sh", "echo old");
  ws.commit();
  ws.write("t.sh", ". ./new/lib.sh");
  ws.write("new/lib.sh", "echo best");
  ws.build({"//:b", "--set", ":a.lr=0.7", "--set", ":b.test.k=9"});
  ws.run({"tag", "//:b", "best"});
  ws.shell("rm -r new; echo 'echo unsaved' > t.sh; sed -i 's/other: 1/other: 2/' p.yaml");
  const std::string unsaved = ws.files();
  CHECK_MENTIONS(ws.run({"apply", "best"}, 1).err, "neither git nor the store holds, in t.sh");
  CHECK(ws.files() == unsaved);

  ws.shell("git checkout -q t.sh");
  const std::string before = ws.files();
  CHECK_MENTIONS(ws.run({"apply", "best", "-n"}).out, "a param lr: 0.1 -> 0.7");
  CHECK(ws.files() == before);
  const std::string said = ws.run({"apply", "best"}).out;
  CHECK_MENTIONS(said, "added     new/lib.sh");
  CHECK_MENTIONS(said, "//:b will be a hit");
  CHECK(ws.read("BUILD.toml") == replace_all(declared, "0.1", "0.7"));
  CHECK(ws.read("p.yaml") == "other: 2\ntest:\n  k: 9   # folds\n");
  CHECK(ws.ran() == "");
  CHECK_MENTIONS(ws.run({"apply", "best"}).out, "already");

  const std::string applied = ws.read("p.yaml");
  ws.write("p.yaml", applied + "# later\n");
  CHECK_MENTIONS(ws.run({"apply", "--undo"}, 1).err, "p.yaml");
  ws.write("p.yaml", applied);
  ws.run({"apply", "--undo"});
  CHECK(ws.files() == before);
  CHECK_MENTIONS(ws.run({"apply", "--undo"}, 1).err, "no `apply` to undo");
  ws.run({"apply"}, 2);
}

TEST_CASE("apply removes what has been added to a run's folders and globs, and restores modes") {
  const Experiments ws;
  ws.write("BUILD.toml", step("a", "src/run > $OUT", "srcs = ['src', '*.cfg']") +
                             step("b", "cat ${{inputs.a}} parts/* > $OUT; test ! -e local",
                                  kMayReadAll + "inputs.a = ':a'"));
  ws.write("src/run", "#!/bin/sh\necho 1", 0755);
  ws.shell("mkdir src/empty parts; touch a.cfg parts/1 src/kind");
  ws.build();
  const std::string then = ws.files();
  ws.shell(
      "chmod -x src/run; rmdir src/empty; rm src/kind; mkdir src/more src/kind; "
      "for f in src/more/x src/kind/y b.cfg parts/2 local unread; do echo $f > $f; done");
  CHECK_MENTIONS(ws.run({"apply", "2"}, 1).err, "b.cfg, local, parts/2, src/kind/y, src/more/x");
  ws.commit();
  const std::string later = ws.files();
  ws.run({"apply", "2"});
  CHECK(ws.ran() == "");
  ws.shell("mv unread ..");
  CHECK(ws.files() == then);
  ws.shell("mv ../unread .");
  ws.run({"apply", "--undo"});
  CHECK(ws.files() == later);
}

TEST_CASE("apply brings back a declaration, once the present one is saved or has run") {
  const Experiments ws;
  ws.shell("echo 1 | tee one two data other");
  const std::string first =
      step("a", "cat one ${{inputs.d}} > $OUT", "srcs = [\"one\"]\ninputs.d = \"data\"\nenv.A = \"1\"");
  ws.write("BUILD.toml", first);
  ws.build();
  ws.write("BUILD.toml", step("a", "cat two > $OUT",
                              "srcs = ['one', 'two']\ninputs.d = 'other'\nenv.A = '2'\nparams.n = 1"));
  CHECK_MENTIONS(ws.run({"apply", "1"}, 1).err, "holds, in BUILD.toml");
  ws.build();
  ws.run({"apply", "1"});
  CHECK(ws.read("BUILD.toml") == first);
  CHECK(ws.exists("two"));
  ws.run({"apply", "2"});
  CHECK(ws.ran() == "");
  ws.write("BUILD.toml", "");
  CHECK_MENTIONS(ws.run({"apply", "1"}, 1).err, "//:a is no longer declared");
}

TEST_CASE("apply keeps a matrix that has the member, and gives a trial's params to the template") {
  const TestWorkspace ws;
  const std::string declared =
      step("m", "echo ${{params.seed}} ${{params.lr}} > $OUT", "params.lr = 1\nmatrix.seed = [1, 2]") +
      step("sum", "cat ${{inputs.m}}/*/out > $OUT", "inputs.m = ':m'") +
      step("t", "echo loss ${{params.x}} | tee $OUT", "params.x = 9\nscrape.loss = 'loss (\\d+)'") +
      "[tune]\nrule = 'sweep'\nparams = { target = ':t', metric = 'loss', method = 'grid', space.x = [4, 3] "
      "}\n";
  ws.write("BUILD.toml", declared);
  ws.build({"//:m", "--set", ":m.lr=5"});
  ws.run({"apply", "//:m[seed=2]"});
  CHECK(ws.read("BUILD.toml") == replace_all(declared, "lr = 1", "lr = 5"));
  CHECK(ws.ran({"//:m"}) == "");

  ws.build({"//:sum", "--set", ":m.seed=[2]"});
  ws.run({"apply", "//:sum"});
  CHECK_MENTIONS(ws.read("BUILD.toml"), "matrix.seed = [2]\n");
  CHECK(ws.ran({"//:sum"}) == "");

  ws.build({"//:tune"});
  ws.run({"apply", "//:tune"});
  CHECK_MENTIONS(ws.read("BUILD.toml"), "params.x = 3\n");
  CHECK(ws.ran({"//:t"}) == "");
}

TEST_CASE("apply takes a large file from git, and names what it cannot bring back") {
  const Experiments ws;
  ws.write("BUILD.toml", step("a", "cat t kept lost | cksum > $OUT",
                              kMayReadAll + "params = { api_token = 'made-up-token-1234' }"));
  ws.shell("echo lost > .gitignore; echo 1 > t; seq 300000 > kept; seq 2 300000 > lost");
  ws.commit();
  ws.build({"//:a", "--set", ":a.api_token=made-up-token-5678"});
  ws.shell("echo 2 | tee t kept lost");
  ws.commit();
  const std::string refusal = ws.run({"apply", "1"}, 1).err;
  CHECK_MENTIONS(refusal, "the run's version of lost");
  CHECK_MENTIONS(refusal, "another credential");
  CHECK(ws.read("t") == "2\n");
  CHECK_MENTIONS(ws.run({"apply", "1", "--partial"}).out, "will not be a hit");
  CHECK(ws.shell("cat t lost; tail -1 kept; git diff BUILD.toml") == "1\n2\n300000\n");
}

TEST_CASE(
    "apply --branch commits a run without its ignored files and credentials, and touches nothing else") {
  const Experiments ws;
  ws.shell("echo ignored > .gitignore; mkdir src; echo 1 | tee src/gone src/t ignored");
  ws.commit();
  ws.write("BUILD.toml", step("a", "cat src/* ignored .env keys.py > $OUT",
                              "srcs = ['src', 'ignored', '.env', 'keys.py']\nparams.lr = 1"));
  ws.write("keys.py", "API_TOKEN = 'made-up-token-1234'\n");
  ws.shell("echo A=1 > .env; rm src/gone; echo 2 > src/t; echo new > 'src/a b'; chmod +x src/t");
  ws.build({"//:a", "--set", ":a.lr=2"});
  ws.shell("echo unsaved > src/t; echo staged > staged; git add staged");
  const std::string before = ws.files() + ws.shell("cksum .git/index .git/HEAD");
  const std::string notes = ws.run({"apply", "1", "--branch", "exp/one"}).err;
  CHECK_MENTIONS(notes, "ignored is left out");
  CHECK_MENTIONS(notes, "keys.py is left out");
  CHECK(ws.files() + ws.shell("cksum .git/index .git/HEAD") == before);
  CHECK(ws.shell("git diff --name-status --no-renames trunk exp/one") ==
        "A\tBUILD.toml\nA\tsrc/a b\nD\tsrc/gone\nM\tsrc/t\n");
  CHECK_OMITS(ws.shell("git cat-file --batch-all-objects --batch"), "made-up-token");
  CHECK_MENTIONS(ws.run({"apply", "1", "--branch", "exp/one"}, 2).err, "exists already");
  CHECK_MENTIONS(ws.run({"apply", "1", "--branch", "a..b"}, 2).err, "cannot name a branch");
  ws.shell("git checkout -qf exp/one");
  CHECK(ws.ran() == "");
}

TEST_CASE("git applies the patch between two runs") {
  const Experiments ws;
  ws.write("BUILD.toml", step("a", "true > $OUT", "srcs = ['src']\nparams.lr = 1") +
                             step("b", "sh t.sh > $OUT", kMayReadAll + "inputs.a = ':a'"));
  const Strings odd{"src/a b", "src/\"q\"\t\\", "src/é\n", "src/-x"};
  for (const std::string& name : odd) {
    ws.write(name, "1\n");
  }
  ws.shell(
      "printf 'a\\r\\nb\\r\\n' > src/crlf; printf a > src/end; printf '\\0a' > src/binary; echo 1 | tee "
      "src/gone src/mode unread; "
      "echo 'echo 1' > t.sh; echo src/ignored > .gitignore");
  ws.commit();
  ws.build();
  for (const std::string& name : odd) {
    ws.write(name, "2\n");
  }
  ws.shell(
      "printf 'a\\r\\nc\\r\\n' > src/crlf; printf b > src/end; printf '\\0b' > src/binary; rm src/gone; "
      "chmod +x src/mode; "
      "touch src/empty; printf new > 'src/new file'; echo 'cat unread' > t.sh; echo hidden > src/ignored");
  ws.build({"//:b", "--set", ":a.lr=2"});
  ws.shell("git config diff.noprefix true; git config color.ui always");
  const Outcome patch = ws.run({"compare", "2", "4", "--patch"});
  CHECK_MENTIONS(patch.err, "src/ignored is left out");
  CHECK_OMITS(patch.out, "hidden");
  ws.write("../patch", patch.out);
  ws.shell("sed -i 's/lr = 1/lr = 2/' BUILD.toml");
  const std::string after = ws.files();
  ws.shell("git stash -qu; git apply ../patch");
  CHECK(ws.files() == after);
  CHECK(ws.ran() == "");
}

TEST_CASE("a tag names a run, and keeps it and those upstream from gc until it is moved") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "echo ${{params.v}} > $OUT; echo left > over", "params.v = 1") +
                             step("b", "cat ${{inputs.a}} ${{inputs.a}} > $OUT", "inputs.a = ':a'"));
  ws.build();
  ws.run({"tag", "2", "v1.0"});
  ws.write("workspace.toml", "[cache]\nmax_size = '1'\n");
  ws.build({"//:b", "--set", ":a.v=2"});
  ws.write("v1.0", "a file of that name");
  for (const std::string command : {"why", "lineage"}) {
    CHECK_MENTIONS(ws.run({command, "v1.0"}).out, "run 2 (v1.0)");
  }
  CHECK_MENTIONS(ws.run({"compare", "v1.0", "4"}).out, "param v: 1 -> 2");
  CHECK_MENTIONS(ws.run({"why", "v1.o"}, 2).err, "did you mean \"v1.0\"");
  for (const std::string name : {"12", "0123456789abc", ":a", "a@1", "a b", ""}) {
    CHECK_MENTIONS(ws.run({"tag", "2", name}, 2).err, "cannot be a tag");
  }
  ws.run({"clean"});
  ws.run({"gc", "--max-size", "0"});
  ws.run({"get", "4"}, 1);
  ws.run({"get", "1", "--to", "got"});
  CHECK(ws.read("got/over") == "left\n");
  CHECK(ws.ran() == "");

  CHECK_MENTIONS(ws.run({"tag", "1", "v1.0"}).out, "no longer run 2");
  ws.run({"clean"});
  ws.run({"gc", "--max-size", "0"});
  ws.run({"get", "2"}, 1);
  CHECK(json_at(ws.run({"tag", "--json"}).out, "/runs/0/tags") == "[\"v1.0\"]");
  ws.run({"tag", "--remove", "v1.0"});
  ws.run({"tag", "--remove", "v1.0"}, 1);
  ws.run({"gc", "--max-size", "0"});
  ws.run({"get", "1"}, 1);
}

TEST_CASE("a note is shown with its run, as text and without a secret") {
  TestWorkspace ws;
  ws.launch.env["API_TOKEN"] = "made-up-token-1234";
  ws.write("BUILD.toml", step("a", "echo > $OUT"));
  ws.build();
  ws.run({"note", "1"}, 1);
  ws.run({"note", "1", "=it's \x1b fine"});
  for (const Strings& command : {Strings{"runs"}, {"note"}, {"note", "1"}, {"why", "1"}, {"lineage", "1"}}) {
    CHECK_MENTIONS(ws.run(command).out, printable("=it's \x1b fine"));
  }
  CHECK_MENTIONS(ws.run({"runs", "--csv"}).out, ",'=it's");
  CHECK_MENTIONS(ws.run({"note", ":a", "with made-up-token-1234"}).out, "which was");
  CHECK(json_at(ws.run({"runs", "--json"}).out, "/runs/0/note").starts_with("with ***"));
  ws.run({"note", "--remove", "1"});
  CHECK(json_at(ws.run({"runs", "--json"}).out, "/runs/0/note") == "null");
}

TEST_CASE("get refreshes only what it wrote before") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           "[a]\nparams.v = 1\noutputs.m = 'm/'\n"
           "command = 'cd ${{outputs.m}}; echo ${{params.v}} | tee both only-${{params.v}}'\n" +
               step("b", "echo b > $OUT"));
  for (const std::string value : {"1", "2", "3"}) {
    ws.build({"//:a", "--set", ":a.v=" + value});
  }
  ws.build({"//:b"});
  const auto listing = [&] { return ws.shell("cd got; find . -type f | sort | xargs grep -H ."); };
  ws.run({"get", "1", "--to", "got"});
  ws.run({"get", "//:b", "--to", "got"});
  ws.write("got/m/mine", "mine\n");
  ws.run({"get", "2", "--to", "got"});
  CHECK(listing() == "./m/both:2\n./m/mine:mine\n./m/only-2:2\n./out:b\n");
  for (const std::string name : {"both", "only-3"}) {
    ws.write("got/m/" + name, "mine\n");
    const std::string before = listing();
    CHECK_MENTIONS(ws.run({"get", "3", "--to", "got"}, 1).err, name + " is there already");
    CHECK(listing() == before);
    ws.remove("got/m/" + name);
  }
  ws.run({"tag", "3", "kept"});
  ws.run({"gc", "--max-size", "0"});
  CHECK_MENTIONS(ws.run({"get", "kept", "--to", "got"}, 1).err, "no longer stored");
}

}  // namespace
}  // namespace mlbuild::test
