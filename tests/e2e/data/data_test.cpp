// Versions of data: add, status, push and pull, and builds on tracked paths.

#include <csignal>

#include "os/fs/files.h"
#include "support/confinement.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

const char* const kGit = "git -c user.name=Test -c user.email=test@example.com -c init.defaultBranch=main ";

/// A repository that tracks raw/, and whose //:a reads it.
class Tracking : public TestWorkspace {
 public:
  Tracking() {
    need_program("git");
    launch.env["MLBUILD_REMOTE_CACHE"] = path("../cache");
    write("raw/a", "one\n");
    write("raw/sub/b", "two\n");
    read_by_step("raw/");
    git("init -q");
    run({"data", "add", "raw"});
  }

  void git(const std::string& words) const { shell(kGit + words); }

  void commit() const {
    git("add .");
    git("commit -qm next");
  }

  void read_by_step(const std::string& input) const {
    write("BUILD.toml",
          step("a", "find -L ${{inputs.d}} -type f | sort | xargs cat > $OUT; echo ${{params.n}} >> $OUT",
               "inputs.d = '" + input + "'\nparams.n = 1"));
  }

  /// From now on, all happens in a fresh clone.
  void move_to_clone() {
    commit();
    git("clone -q . ../clone");
    top = path("../clone");
  }

  std::string data(const std::string& verb, const std::string& field) const {
    return json_at(run({"data", verb, "--json"}).out, "/paths/0/" + field);
  }
};

TEST_CASE("a clone without the data hits, fetches what a step needs, and pulls") {
  Tracking ws;
  CHECK(ws.data("status", "pushed") == "false");
  CHECK(ws.data("push", "sent_files") == "2");
  CHECK(ws.data("status", "pushed") == "true");
  ws.build();
  ws.move_to_clone();
  CHECK(ws.data("status", "state") == "absent");
  CHECK(ws.ran({"--locked"}) == "");
  CHECK(ws.shell("grep -rlx two .mlbuild/store/blobs | wc -l") == "1\n");  // The output alone.
  CHECK(ws.ran({"--set", "//:a.n=2"}) == "a");
  CHECK(ws.output("a/out") == "one\ntwo\n2\n");
  CHECK(!ws.exists("raw"));
  CHECK(ws.data("pull", "written") == "2");
  CHECK(ws.read("raw/sub/b") == "two\n");
  CHECK(ws.ran() == "");
  CHECK(ws.shell("git status --porcelain") == "");
}

TEST_CASE("an input inside or around an absent tracked path has the key that it has with the files") {
  for (const char* input : {"data/raw/sub/", "data/raw/a", "data/"}) {
    INFO(input);
    Tracking ws;
    ws.shell("mkdir data; mv raw data; rm mlbuild-data/raw.toml; echo notes > data/notes");
    ws.run({"data", "add", "data/raw"});
    ws.run({"data", "push"});
    ws.read_by_step(input);
    ws.build();
    const std::string made = ws.output("a/out");
    ws.move_to_clone();
    CHECK(ws.ran() == "");
    CHECK(ws.ran({"--force"}) == "a");
    CHECK(ws.output("a/out") == made);
    ws.read_by_step("data/raw/none");
    CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "has no data/raw/none");
  }
}

TEST_CASE("patterns that choose among the files of an absent tracked path ask for a pull") {
  const Tracking ws;
  ws.remove("raw");
  for (const char* key :
       {"srcs = ['raw/*']", "srcs = ['r*']", "srcs = ['raw', '!raw/a']", "may_read = ['raw/']"}) {
    INFO(key);
    ws.write("BUILD.toml", step("a", "ls > $OUT", key));
    CHECK_MENTIONS(ws.run({"//:a"}, 2).err, "mlbuild data pull");
  }
}

TEST_CASE("a new version stores and sends only its changed files, and gc keeps every version") {
  const Tracking ws;
  ws.run({"data", "push"});
  ws.commit();
  ws.write("raw/c", "three\n");
  ws.write("raw/a", "ONE\n");
  CHECK(ws.data("status", "changes") == R"(["a changed","c added"])");
  ws.run({"data", "add", "raw/"});
  CHECK(ws.data("push", "sent_files") == "2");
  CHECK(ws.data("push", "sent_files") == "0");
  ws.remove("../cache");
  ws.run({"gc", "--max-size", "0"});
  ws.git("checkout mlbuild-data");
  CHECK(ws.data("pull", "removed") == "1");
  CHECK(ws.read("raw/a") == "one\n");
  CHECK(!ws.exists("raw/c"));
  ws.run({"fsck"});
}

TEST_CASE("a tracked path that differs is used as it is, with a notice, unless --locked") {
  const Tracking ws;
  ws.write("raw/a", "edited\n");
  CHECK_MENTIONS(ws.build({"--locked"}, 1)["//:a"].error, "raw differs from its version");
  CHECK_MENTIONS(ws.build().err, "raw differs from its version");
  CHECK(ws.output("a/out") == "edited\ntwo\n1\n");
  CHECK_OMITS(ws.run({"lineage", "//:a"}).out, "raw@");

  ws.write("BUILD.toml", step("a", "cat raw/a > $OUT", "may_read = ['.']") +
                             step("other", "ls > $OUT", "may_read = ['.']"));
  CHECK_OMITS(ws.build({":other"}).err, "differs");
  for (const char* ran : {"a", ""}) {
    CHECK_MENTIONS(ws.build({":a", "--locked"}, 1)["//:a"].error, "raw differs from its version");
    const Report report = ws.build({":a"});
    CHECK_MENTIONS(report.err, "raw differs from its version");
    CHECK(report.ran() == ran);
  }
  ws.run({"data", "add", "raw"});
  CHECK(ws.ran({":a", "--locked"}) == "");
  ws.shell("ln -s nowhere raw/sub/broken");
  CHECK_MENTIONS(ws.build({":a"}).err, "raw differs from its version");
}

TEST_CASE("what a tracked path has gained since its version is private") {
  const Tracking ws;
  ws.write("BUILD.toml", step("a", "cat raw/a raw/n* raw/sub/b | wc -c > $OUT", "may_read = ['.']"));
  ws.commit();
  ws.write("raw/new", "unpublished\n");
  ws.write("raw/a", "one\nunpublished too\n");
  const auto registered = [&] {
    return json_at(ws.run({"model", "register", ":a", "m", "--json"}).out, "/private");
  };
  CHECK(registered() == R"(["raw/a","raw/new"])");
  CHECK(ws.shell("grep -rl unpublished ../cache || true") == "");
  ws.run({"data", "add", "raw"});
  CHECK(registered() == "[]");
}

TEST_CASE("pull never overwrites or removes bytes that no version holds") {
  const Tracking ws;
  const std::string listing = "find raw -type f | sort | xargs tail -n+1";
  for (const char* edit : {"echo mine > raw/a", "rm raw/a; mkdir raw/a; echo mine > raw/a/x",
                           "rm -r raw/sub; echo mine > raw/sub", "rm -r raw; echo mine > raw"}) {
    INFO(edit);
    ws.shell(edit);
    const std::string before = ws.shell(listing);
    CHECK_MENTIONS(ws.run({"data", "pull"}, 1).err, "bytes that no version holds");
    CHECK(ws.shell(listing) == before);
    ws.remove("raw");
    ws.run({"data", "pull"});
  }
  ws.shell("mkdir raw/new; cp raw/a raw/new/copy; rm raw/sub/b");
  CHECK(ws.data("pull", "kept") == R"(["raw/new/copy"])");
  CHECK(ws.read("raw/new/copy") + ws.read("raw/sub/b") == "one\ntwo\n");
}

TEST_CASE("pull changes nothing that a link leads to") {
  for (const char* linked : {"raw", "raw/sub", "raw/sub/b"}) {
    INFO(linked);
    const Tracking ws;
    ws.commit();
    ws.shell("echo newer > raw/sub/b; mv " + std::string(linked) + " ../elsewhere; ln -s $PWD/../elsewhere " +
             linked);
    ws.run({"data", "add", "raw"});
    ws.git("checkout mlbuild-data");
    const bool is_file = contains(linked, "/b");
    ws.run({"data", "pull"}, is_file ? 0 : 1);
    CHECK(ws.read("raw/sub/b") == (is_file ? "two\n" : "newer\n"));
    CHECK(ws.shell("grep -rhx newer ../elsewhere") == "newer\n");
  }
  const TestWorkspace ws;
  ws.write("table", "old");
  ws.run({"data", "add", "table"});
  ws.shell("cp mlbuild-data/table.toml ..; echo new > ../object; ln -sf ../object table");
  ws.run({"data", "add", "table"});
  ws.shell("cp ../table.toml mlbuild-data");
  ws.run({"data", "pull"});
  CHECK(ws.read("table") + ws.read("../object") == "oldnew\n");
}

TEST_CASE("a step that reads tracked data through may_read has its version in the lineage") {
  const Tracking ws;
  ws.write("BUILD.toml", step("a", "cat raw/a > $OUT || true", "may_read = ['.']"));
  ws.build();
  CHECK(ws.output("a/out") == ws.read("raw/a"));
  CHECK_MENTIONS(ws.run({"lineage", "//:a", "--json"}).out, "data:raw");
  ws.write("BUILD.toml", step("a", "cat raw/a > $OUT || true", "may_read = ['.', '!raw']"));
  ws.build();
  CHECK(ws.output("a/out") == "");
}

TEST_CASE("a run from before its data was tracked is named and reproduced by today's version") {
  Tracking ws;
  ws.shell("head -c 3000000 /dev/zero > raw/large; rm mlbuild-data/raw.toml");
  ws.run({"model", "register", "//:a", "model"});
  ws.run({"data", "add", "raw"});
  const std::string version = ws.data("push", "version");
  ws.move_to_clone();
  CHECK_MENTIONS(ws.run({"lineage", "model@1"}).out, "raw@" + version.substr(0, 12));
  CHECK_MENTIONS(ws.run({"reproduce", "model@1"}).out, "byte for byte");
}

TEST_CASE("a tracked path may change between a file and a folder") {
  const Tracking ws;
  ws.commit();
  ws.remove("raw");
  ws.write("raw", "#!/bin/sh\n", 0755);
  ws.run({"data", "add", "raw"});
  ws.commit();
  ws.git("checkout -q HEAD~1");
  ws.run({"data", "pull"});
  CHECK(ws.read("raw/a") == "one\n");
  ws.git("checkout -q -");
  ws.run({"data", "pull"});
  CHECK(ws.shell("test -x raw && cat raw") == "#!/bin/sh\n");
}

TEST_CASE("the lineage names a version, takes it, and reproduces from it in a clone with no data") {
  Tracking ws;
  ws.shell("head -c 3000000 /dev/zero > raw/large");
  ws.run({"data", "add", "raw"});
  const std::string version = ws.data("push", "version");
  ws.run({"model", "register", "//:a", "model"});
  CHECK_MENTIONS(ws.run({"lineage", "//:a"}).out, "raw@" + version.substr(0, 12));
  ws.write("raw/large", "moved on");
  ws.run({"data", "add", "raw"});
  CHECK_MENTIONS(ws.run({"lineage", "--downstream", "raw@" + ws.data("status", "version")}, 1).err,
                 "no recorded run read");
  for (const std::string& subject : {"raw@" + version.substr(0, 8), version}) {
    CHECK_MENTIONS(ws.run({"lineage", "--downstream", subject}).out, "//:a");
  }
  ws.move_to_clone();
  CHECK_MENTIONS(ws.run({"reproduce", "model@1"}).out, "byte for byte");
  CHECK(!ws.exists("raw"));
}

TEST_CASE("a version that no cache holds, or holds damaged, is an error, and --force repairs the cache") {
  Tracking ws;
  const std::string first = ws.top;
  ws.move_to_clone();
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].hints, "mlbuild data push");
  CHECK_MENTIONS(ws.run({"data", "pull"}, 1).err, "is not whole in the store or in the shared cache");
  const std::string clone = std::exchange(ws.top, first);
  ws.run({"data", "push"});
  ws.shell("echo bad > $(grep -rlx two ../cache)");
  ws.top = clone;
  ws.run({"data", "pull"}, 1);
  CHECK(!ws.exists("raw"));
  ws.top = first;
  ws.run({"data", "push", "--force"});
  ws.top = clone;
  ws.run({"data", "pull"});
  CHECK(ws.read("raw/sub/b") == "two\n");
}

TEST_CASE("a push or pull that was killed goes on with the files that are left") {
  const Tracking ws;
  ws.shell("for n in $(seq 3000); do echo $n > raw/$n; done");
  ws.run({"data", "add", "raw"});
  const auto kill_once_there_are_files = [&](const std::string& verb, const std::string& folder) {
    Process transfer = ws.start({"data", verb});
    wait_until("some files have come", [&] { return list_folder(ws.path(folder)).size() > 20; });
    transfer.signal(SIGKILL);
    transfer.wait();
  };
  kill_once_there_are_files("push", "../cache/cas");
  CHECK(std::stoi(ws.data("push", "sent_files")) < 3002);
  ws.shell("mv raw ../raw; rm -rf .mlbuild");
  kill_once_there_are_files("pull", ".mlbuild/store/blobs");
  CHECK(ws.data("status", "state") != "changed");
  ws.run({"data", "pull"});
  CHECK(ws.shell("diff -r raw ../raw; ls -A | grep raw") == "raw\n");
}

TEST_CASE("paths that cannot be tracked are refused, and nothing is written") {
  const Tracking ws;
  ws.write("fine", "");
  ws.write("other/x", "");
  ws.git("add BUILD.toml");
  const Strings cases[] = {{"raw/sub", "overlaps the tracked path"}, {".", "not a file or folder inside"},
                           {"..", "not a file or folder inside"},    {"none", "does not exist"},
                           {"BUILD.toml", "git already tracks it"},  {".mlbuild", "writes there"},
                           {"mlbuild-data", "writes there"}};
  for (const Strings& each : cases) {
    CHECK_MENTIONS(ws.run({"data", "add", "fine", each[0]}, 2).err, each[1]);
  }
  CHECK_MENTIONS(ws.run({"data", "add", "other", "other/x"}, 2).err, "overlaps");
  CHECK(ws.shell("ls mlbuild-data") == "raw.toml\n");
  CHECK_MENTIONS(ws.run({"data", "pull", "rav"}, 2).err, "is not tracked");
}

TEST_CASE("two people's tracked paths merge, whatever their names and the project's ignore rules") {
  const Tracking ws;
  ws.shell("printf 'data/\\r\\n*.csv*' >> .gitignore");
  ws.commit();
  for (const char* name : {"data/a b[1]*.csv", "#é!"}) {
    ws.git("checkout -q -B " + std::string(name[0] == 'd' ? "one" : "two") + " main");
    ws.write(name, name);
    ws.run({"data", "add", name});
    ws.commit();
  }
  ws.git("merge -q --no-edit one");
  CHECK(occurrences(ws.run({"data", "status"}).out, "current") == 3);
  CHECK(ws.shell("git status --porcelain; git ls-files mlbuild-data | grep -c toml") == "3\n");
}

TEST_CASE("a tracking file is read as editors save it, and its faults are named") {
  const Tracking ws;
  const std::string name = "mlbuild-data/raw.toml";
  const std::string text = ws.read(name);
  ws.write(name, "\xef\xbb\xbf" + replace_all(text, "\n", "\r\n"));
  CHECK(ws.data("status", "state") == "current");
  const Strings cases[] = {{"format = 1", "format = 2", "newer mlbuild"},
                           {"version = \"", "version = \"x", "raw.toml:3"},
                           {"files", "<<<<<<< HEAD\nfiles", "merge conflict"},
                           {"size", "#", "has no size"}};
  for (const Strings& each : cases) {
    ws.write(name, replace_all(text, each[0], each[1]));
    CHECK_MENTIONS(ws.run({"data", "status"}, 2).err, each[2]);
  }
  ws.write(name, text);
  ws.write("mlbuild-data/raw/sub.toml", text);
  CHECK_MENTIONS(ws.run({"//:a"}, 2).err, "overlap");
}

TEST_CASE("a full disk fails add and pull, and leaves the data and its version as they were") {
  TestWorkspace ws;
  const PrivateDisk disk(ws.path("../disk"), "8M");
  if (!disk.mounted()) {
    SKIP("this machine does not let a test mount a small disk");
  }
  ws.top = ws.path("../disk/ws");
  ws.write("workspace.toml", "");
  ws.write("raw/a", std::string(3'000'000, 'a'));
  ws.run({"data", "add", "raw"});
  const std::string version = ws.read("mlbuild-data/raw.toml");
  ws.write("raw/b", std::string(1'500'000, 'b'));
  CHECK_MENTIONS(ws.run({"data", "add", "raw"}, 1).err, "No space left");
  CHECK(ws.read("mlbuild-data/raw.toml") == version);
  ws.shell("mv raw moved");
  CHECK_MENTIONS(ws.run({"data", "pull"}, 1).err, "No space left");
  CHECK(ws.shell("ls -A | grep raw || true") == "");
  ws.run({"fsck"});
}

TEST_CASE("import tracks the data of .dvc files that is checked out") {
  const TestWorkspace ws;
  ws.write("data/here/1", "1");
  ws.write("data/here.dvc", "outs:\n- md5: 0.dir\n  path: here\n");
  ws.write("data/away.dvc", "wdir: ..\nouts:\n- md5: 0\n  path: away.csv\n");
  ws.write("dvc.yaml",
           "stages:\n  a:\n    cmd: cat data/here/1 > out\n    deps: [data/here]\n    outs: [out]\n");
  const std::string said = ws.run({"import", "dvc.yaml"}).out;
  CHECK_MENTIONS(said, "data/here@");
  CHECK_MENTIONS(said, "\"away.csv\" is not checked out");
  ws.run({"import", "data/away.dvc"}, 1);
  ws.write("away.csv", "2");
  ws.run({"import", "data/away.dvc", "data/here.dvc"});
  ws.remove("data/here");
  CHECK(ws.ran() == "a");
  CHECK(occurrences(ws.run({"data", "status"}).out, "@") == 2);
  ws.write("bad.dvc", "outs:\n- md5: 0\n");
  CHECK_MENTIONS(ws.run({"import", "bad.dvc"}, 2).err, "bad.dvc:2");
}

}  // namespace
}  // namespace mlbuild::test
