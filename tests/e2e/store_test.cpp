#include "base/digest.h"
#include "e2e/pipeline.h"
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
  CHECK(ws.output("fit/out") == "one\ntwo\nrate 2\n");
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
  CHECK(second.output("fit/out") == "one\ntwo\nrate 2\n");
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

}  // namespace
}  // namespace mlbuild::test
