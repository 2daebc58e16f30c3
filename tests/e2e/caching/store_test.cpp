#include <algorithm>

#include "base/digest.h"
#include "e2e/pipeline.h"
#include "support/locations.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

/// The store keeps outputs in "blobs", and copies of code in "sources".
std::string blob_of(std::string_view bytes, const std::string& area = "blobs") {
  const std::string hex = Digest::of(bytes).hex();
  return ".mlbuild/store/" + area + "/" + hex.substr(0, 2) + "/" + hex.substr(2);
}

void damage_blob(const TestWorkspace& ws, std::string bytes, const std::string& area = "blobs") {
  const std::string blob = blob_of(bytes, area);
  REQUIRE(ws.exists(blob));
  bytes[0] ^= 1;
  ws.write(blob, bytes, 0444);
}

/// One target with a result of 1 MiB for each value of its param.
class Versions : public TestWorkspace {
 public:
  Versions() { write("BUILD.toml", step("a", "head -c 1M < <(yes ${{params.n}}) > $OUT", "params.n = 0")); }

  void make(int n) const { build({"--set", "//:a.n=" + std::to_string(n)}); }

  /// Those of the first `count` whose bytes are in the store.
  std::string stored(int count) const {
    std::string found;
    for (int n = 1; n <= count; ++n) {
      const std::string bytes = shell("head -c 1M < <(yes " + std::to_string(n) + ")");
      found += exists(blob_of(bytes)) ? std::to_string(n) : "";
    }
    return found;
  }

  void age_store() const { shell("find .mlbuild/store -type f -exec touch -d '40 days ago' {} +"); }
};

TEST_CASE("a missing or damaged blob is never served: the step runs again and the entry is repaired") {
  const Pipeline ws;
  ws.build_all();
  ws.run({"clean"});
  SECTION("missing") {
    ws.remove(blob_of(Pipeline::kModel));
  }
  SECTION("damaged") {
    damage_blob(ws, Pipeline::kModel);
  }
  const Report report = ws.build();
  CHECK(report.ran() == "fit");
  CHECK_FALSE(report["//:fit"].reasons.empty());
  CHECK(ws.output("fit/out") == Pipeline::kModel);
  ws.run({"fsck"});
  ws.run({"clean"});
  CHECK(ws.ran() == "");
}

TEST_CASE("a damaged blob never reaches a dependent, though its own output is still in place") {
  const Pipeline ws;
  ws.build({"//:clean"});
  damage_blob(ws, "one\ntwo\n");
  ws.build();
  CHECK(ws.output("fit/out") == Pipeline::kModel);
}

TEST_CASE("a damaged copy of a source never reaches the step") {
  const Pipeline ws;
  ws.build_all();
  damage_blob(ws, Pipeline::kFitScript, "sources");
  ws.build({"--set", "//:fit.rate=2"});
  CHECK(ws.output("fit/out") == "one\ntwo\nrate 2.0\n");
}

TEST_CASE("fsck finds damage, and repairs it on request") {
  const Pipeline ws;
  ws.build_all();
  ws.run({"fsck"});
  SECTION("to a blob") {
    damage_blob(ws, Pipeline::kModel);
  }
  SECTION("by a missing blob") {
    ws.remove(blob_of(Pipeline::kModel));
  }
  SECTION("to a result") {
    ws.write(".mlbuild/store/results/" + files_below(ws.path(".mlbuild/store/results")).at(0), "junk");
  }
  ws.run({"fsck"}, 1);
  CHECK(json_at(ws.run({"fsck", "--json"}, 1).out, "/ok") == "false");
  ws.run({"fsck", "--repair"}, TestWorkspace::kAnyStatus);
  ws.run({"fsck"});
  ws.run({"clean"});
  CHECK(split(ws.ran(), ' ').size() <= 1);
  CHECK(ws.output("fit/out") == Pipeline::kModel);
}

TEST_CASE("gc trims the store to a size, least recently used first, after a preview that removes nothing") {
  const Versions ws;
  for (int n = 1; n <= 3; ++n) {
    ws.make(n);
  }
  ws.age_store();
  ws.make(1);
  ws.make(4);
  CHECK_MENTIONS(ws.run({"gc", "--max-size", "2.5M", "-n"}).out, "2.0 MiB");
  CHECK(ws.stored(4) == "1234");
  ws.run({"gc", "--max-size", "2.5M"});
  CHECK(ws.stored(4) == "14");
  ws.run({"fsck"});
  CHECK(ws.ran({"--set", "//:a.n=1"}) == "");
  CHECK(ws.ran({"--set", "//:a.n=2"}) == "a");
}

TEST_CASE("gc removes what has not been used for a time") {
  const Versions ws;
  ws.make(1);
  ws.age_store();
  ws.make(2);
  ws.make(3);
  ws.run({"gc", "--older-than", "60d"});
  CHECK(ws.stored(3) == "123");
  ws.run({"gc", "--older-than", "30d"});
  CHECK(ws.stored(3) == "23");
  CHECK(ws.ran({"--set", "//:a.n=2"}) == "");
}

TEST_CASE("a standing cap keeps the store from growing") {
  const Versions ws;
  ws.write("workspace.toml", "[cache]\nmax_size = '2.5M'\n");
  for (int n = 1; n <= 6; ++n) {
    ws.make(n);
  }
  CHECK(ws.stored(6).size() <= 3);
  CHECK(ws.ran({"--set", "//:a.n=6"}) == "");
}

TEST_CASE("gc never erases lineage, the code that it names, or another checkout's outputs") {
  Pipeline first;
  Pipeline second;
  second.launch.env["MLBUILD_CACHE_DIR"] = first.path(".mlbuild/store");
  first.build_all();
  first.write("../found.bin", first.output("fit/out"));
  first.write("fit.sh", "echo replaced");
  first.build();
  second.build({"--set", "//:fit.rate=2"});

  first.run({"gc", "--max-size", "0"});
  CHECK_FALSE(first.exists(blob_of(Pipeline::kModel)));
  CHECK(first.exists(blob_of(Pipeline::kFitScript, "sources")));
  CHECK_MENTIONS(first.run({"lineage", first.path("../found.bin")}).out, "//:fit");
  CHECK(second.output("fit/out") == "one\ntwo\nrate 2.0\n");
  second.run({"fsck"});
  second.build();
  CHECK(second.output("fit/out") == Pipeline::kModel);
}

TEST_CASE("gc never takes what a running build still needs") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("BUILD.toml", step("old", "echo old > $OUT") + step("new", "echo new > $OUT") +
                             step("slow", pause.command() + "; cat ${{inputs.a}} > $OUT",
                                  "inputs = { a = ':old', b = ':new' }") +
                             step("last", "cat ${{inputs.a}} ${{inputs.b}} ${{inputs.c}} > $OUT",
                                  "inputs = { a = ':old', b = ':new', c = ':slow' }"));
  ws.build({"//:old"});
  Process build = ws.start({"//:last", "--json"});
  pause.wait_until_reached();
  ws.run({"gc", "--max-size", "0"});
  const Report report(pause.finish(build));
  CHECK(report.ran() == "last new slow");
  CHECK(report.starts("new") == 1);
  CHECK(ws.output("last/out") == "old\nnew\nold\n");
}

TEST_CASE("a cache folder that holds other files keeps them, from any folder of the workspace") {
  TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "echo 1 > $OUT"));
  ws.write("../big/checkpoints/mine/weights", "mine");
  ws.write("../big/in-progress/notes", "mine");
  ws.write("inner/file", "");
  ws.launch.env["MLBUILD_CACHE_DIR"] = "../big";
  ws.build();
  ws.run({"clean"});
  ws.launch.folder = "inner";
  CHECK(ws.ran() == "");
  ws.run({"gc", "--max-size", "0"});
  CHECK(ws.read("../big/checkpoints/mine/weights") == "mine");
  CHECK(ws.read("../big/in-progress/notes") == "mine");
}

TEST_CASE("a forced result reaches another checkout that shares the store") {
  const TestWorkspace first;
  TestWorkspace second;
  second.launch.env["MLBUILD_CACHE_DIR"] = first.path(".mlbuild/store");
  const std::string declaration = step("a", "head -c 16 /dev/urandom > $OUT");
  first.write("BUILD.toml", declaration);
  second.write("BUILD.toml", declaration);
  first.build();
  second.build();
  first.build({"--force"});
  CHECK(second.ran() == "");
  CHECK(second.output("a/out") == first.output("a/out"));
}

/// For a user whom permissions can stop from reading.
class Unprivileged : public TestWorkspace {
 public:
  Unprivileged() {
    launch.as_ordinary_user = true;
    write("BUILD.toml", step("a", "echo weights > $OUT") +
                            "[b]\noutputs.out = 'out/'\ncommand = 'echo inner > ${{outputs.out}}/file'");
  }

  Strings files_in(const std::string& area) const {
    Strings files = files_below(path(".mlbuild/store/" + area));
    for (std::string& file : files) {
      file = ".mlbuild/store/" + area + "/" + file;
    }
    return files;
  }
};

TEST_CASE("a registered model that cannot be read is an error that names the file, and is not deleted") {
  const Unprivileged ws;
  ws.run({"model", "register", "//:a", "net"});
  ws.run({"clean"});
  const std::string blob = blob_of("weights\n");
  ws.shell("chmod 0 " + blob);
  CHECK_MENTIONS(ws.run({"model", "get", "net@1"}, 1).err, blob + ": Permission denied");
  CHECK_MENTIONS(ws.run({"fsck", "--repair"}, 1).out, blob + ": Permission denied");
  ws.shell("chmod 444 " + blob);
  ws.run({"model", "get", "net@1"});
  CHECK(ws.read("net-1/out") == "weights\n");
}

TEST_CASE("whichever part of the store cannot be read, nothing is removed and nothing runs again") {
  const Unprivileged ws;
  ws.build();
  Strings parts{".mlbuild/store/format", ".mlbuild/store/blobs", ".mlbuild/store/results"};
  for (const char* area : {"blobs", "results"}) {
    std::ranges::copy(ws.files_in(area), std::back_inserter(parts));
  }
  const auto stored = [&] { return std::pair(ws.files_in("blobs"), ws.files_in("results")); };
  const auto before = stored();
  for (const std::string& part : parts) {
    INFO(part);
    ws.run({"clean"});
    ws.shell("chmod 0 " + part);
    const Outcome build = ws.run({"//...", "-k"}, TestWorkspace::kAnyStatus);
    CHECK_OMITS(build.err, start_mark("a"));
    CHECK_OMITS(build.err, "ran   ");
    CHECK((build.status == 0 || contains(build.err, "Permission denied")));
    ws.run({"fsck", "--repair"}, 1);
    ws.run({"gc", "--max-size", "1G", "--older-than", "1d"}, TestWorkspace::kAnyStatus);
    ws.shell("chmod u+rwX " + part);
    CHECK(stored() == before);
    CHECK(ws.ran() == "");
  }
}

TEST_CASE("gc removes nothing while it cannot read what names blobs") {
  const Unprivileged ws;
  ws.run({"model", "register", "//:b", "net"});
  const Strings blobs = ws.files_in("blobs");
  const std::string listing = ws.shell("grep -l file $(find .mlbuild/store/blobs -type f -size -100c)");
  for (const std::string& part :
       {ws.files_in("results").at(0), ws.files_in("registered").at(0), std::string(trim(listing))}) {
    ws.shell("chmod 0 " + part);
    CHECK_MENTIONS(ws.run({"gc", "--max-size", "0"}, 1).err, part + ": Permission denied");
    ws.shell("chmod 444 " + part);
    CHECK(ws.files_in("blobs") == blobs);
  }
}

TEST_CASE("a forced run does not overwrite results that it cannot read") {
  const Unprivileged ws;
  ws.build({"//:a"});
  const std::string results = ws.files_in("results").at(0);
  const std::string before = ws.read(results);
  ws.shell("chmod 0 " + results);
  CHECK_MENTIONS(ws.build({"//:a", "--force"}, 1)["//:a"].error, results + ": Permission denied");
  ws.shell("chmod 644 " + results);
  CHECK(ws.read(results) == before);
}

TEST_CASE("a standing cap that cannot read the store says so, and does not fail the build") {
  const Unprivileged ws;
  ws.write("workspace.toml", "[cache]\nmax_size = '1G'\n");
  ws.build({"//:a"});
  ws.shell("chmod 0 " + ws.files_in("results").at(0));
  CHECK_MENTIONS(ws.build({"//:b"}).err, "the store was not trimmed");
}

TEST_CASE("running out of descriptors at any point removes nothing and runs nothing again") {
  const Pipeline ws;
  ws.build_all();
  ws.run({"model", "register", "//:fit", "net"});
  const Strings blobs = files_below(ws.path(".mlbuild/store/blobs"));
  std::string said;
  for (int limit = 4; limit <= 24; ++limit) {
    ws.run({"clean"});
    for (const char* command : {"//...", "model get net@1", "fsck --repair", "gc --older-than 1d"}) {
      said += ws.shell("rm -rf net-1; ulimit -n " + std::to_string(limit) + "; " +
                       shell_word(mlbuild_program()) + " " + command + " 2>&1 || true");
    }
  }
  CHECK_MENTIONS(said, "Too many open files");
  CHECK_OMITS(said, "<began");
  CHECK(files_below(ws.path(".mlbuild/store/blobs")) == blobs);
  CHECK(ws.ran() == "");
}

TEST_CASE("a build may hold more descriptors than the soft limit, and its steps get that limit") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           step("a", "ulimit -Sn > $OUT", "matrix = { m = [1, 2, 3, 4], n = [1, 2, 3, 4, 5, 6, 7, 8] }"));
  ws.shell("ulimit -Sn 20; " + shell_word(mlbuild_program()) + " //:a -j 32");
  CHECK(ws.shell("cat $(find mlbuild-out -name out) | uniq -c | tr -s ' '") == " 32 20\n");
}

TEST_CASE("gc passes over what does not fit, and keeps older results that do") {
  const Versions ws;
  ws.make(1);
  ws.age_store();
  ws.write("BUILD.toml", ws.read("BUILD.toml") + step("dump", "head -c 4M /dev/zero > $OUT"));
  ws.build({"//:dump"});
  CHECK(json_at(ws.run({"gc", "--max-size", "2.5M", "--json"}).out, "/removed/0").starts_with("//:dump of"));
  CHECK(ws.stored(1) == "1");
}

TEST_CASE("a standing cap spares a result that is larger than it, and does not empty the store for it") {
  Versions ws;
  ws.launch.as_ordinary_user = true;
  ws.write("workspace.toml", "[cache]\nmax_size = '2.5M'\n");
  ws.write("BUILD.toml", ws.read("BUILD.toml") +
                             "[dump]\noutputs.out = 'out/'\ncommand = 'for i in $(seq 40); do "
                             "head -c 100K /dev/urandom > ${{outputs.out}}/$i; done'");
  ws.build({"//:a", "--set", "//:a.n=1"});
  const Report large = ws.build({"//:dump"});
  CHECK_MENTIONS(large.err, "over its max_size of 2.5 MiB");
  CHECK_OMITS(large.err, "removed");
  CHECK(ws.stored(1) == "1");
  ws.run({"clean"});
  CHECK(ws.ran({"//:dump"}) == "");

  CHECK_MENTIONS(ws.build({"//:a", "--set", "//:a.n=2"}).err, "for its max_size of 2.5 MiB: //:dump of");
  CHECK(ws.stored(2) == "12");
}

TEST_CASE("a standing cap spares the hits of a build, and the checkpoint and folder of its failed step") {
  TestWorkspace ws;
  ws.launch.as_ordinary_user = true;
  ws.write("workspace.toml", "[cache]\nmax_size = '1K'\n");
  ws.write("BUILD.toml", step("data", "head -c 1M /dev/urandom > $OUT") +
                             step("fit",
                                  "[ -e $MLBUILD_CHECKPOINT/state ] && echo resumed > $OUT && exit; "
                                  "tee $OUT < ${{inputs.data}} > $MLBUILD_CHECKPOINT/state; exit 1",
                                  "inputs.data = ':data'\ncheckpoint = true"));
  ws.build({"//:data"});
  ws.build({"//:fit", "--keep-failed"}, 1);
  CHECK(ws.shell("find .mlbuild/store/runs -name out -type f -size 1024k | wc -l") != "0\n");
  ws.run({"clean"});
  CHECK(ws.ran() == "fit");
  CHECK(ws.output("fit/out") == "resumed\n");
}

TEST_CASE("old drafts of uploads are removed from a shared folder, by an upload or by gc") {
  Versions ws;
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.make(1);
  ws.shell(
      "cd ../cache; touch ac/a.draft-1 cas/b.draft-2; touch -d '2 days ago' ac/* cas/*; touch cas/c.draft-3");
  const Strings before = files_below(ws.path("../cache"));
  ws.run({"gc", "--max-size", "1G", "-n"});
  CHECK(files_below(ws.path("../cache")) == before);
  SECTION("an upload") {
    ws.make(2);
  }
  SECTION("gc") {
    ws.run({"gc", "--max-size", "1G"});
  }
  for (const std::string& file : before) {
    CHECK(ws.exists("../cache/" + file) == (file != "ac/a.draft-1" && file != "cas/b.draft-2"));
  }
}

TEST_CASE("a forced step runs once, though the shared cache turns out to lack another's input") {
  TestWorkspace first;
  TestWorkspace second;
  for (TestWorkspace* ws : {&first, &second}) {
    ws->launch.env["MLBUILD_REMOTE_CACHE"] = first.path("../shared");
    ws->write("BUILD.toml",
              step("a", ": > $OUT") + step("data", "echo precious > $OUT") +
                  step("use", "cat ${{inputs.d}} > $OUT", "inputs = { d = ':data', a = ':a' }"));
  }
  first.build({":data"});
  first.shell("rm $(grep -rlx precious ../shared)");
  const Report report = second.build({":a", ":use", "--force"});
  CHECK(report.ran() == "a data use");
  CHECK(report.starts("a") == 1);
}

}  // namespace
}  // namespace mlbuild::test
