#include "support/workspace.h"

namespace mlbuild::test {
namespace {

const std::string kReadsNames = step("declared", "cat data/names.txt > $OUT", "srcs = ['data/names.txt']") +
                                step("folder", "cat ${{inputs.data}}/* > $OUT", "inputs.data = 'data'") +
                                step("observed", "cat data/names.txt > $OUT", "may_read = ['.']") +
                                step("copy", "cat copy.txt > $OUT", "srcs = ['copy.txt']") +
                                step("other", "cat data/other.txt > $OUT", "srcs = ['data/other.txt']") +
                                step("model", "cat ${{inputs.a}} > $OUT", "inputs.a = ':folder'");

std::string labels_reached(const TestWorkspace& ws, const std::string& path) {
  const std::string json = ws.run({"lineage", "--downstream", path, "--json"}).out;
  Strings labels;
  while (true) {
    const std::string label = json_at(json, "/runs/" + std::to_string(labels.size()) + "/label");
    if (label.empty()) {
      std::ranges::sort(labels);
      return join(labels, " ");
    }
    labels.push_back(label.substr(3));
  }
}

void write_names_project(const TestWorkspace& ws) {
  ws.write("BUILD.toml", kReadsNames);
  ws.write("data/names.txt", "bad\nrows\n");
  ws.write("copy.txt", "bad\nrows\n");
  ws.write("data/other.txt", "other\n");
}

TEST_CASE("downstream covers every content that a path has had, even once it is gone") {
  const TestWorkspace ws;
  write_names_project(ws);
  ws.build();
  ws.write("data/names.txt", "rows\n");
  const std::string once = "copy declared folder model observed";
  CHECK(labels_reached(ws, "data/names.txt") == once);
  ws.build({":declared"});
  ws.remove("data/names.txt");
  CHECK(labels_reached(ws, "data/names.txt") == "copy declared " + once.substr(5));
  CHECK(labels_reached(ws, "data") == "declared declared folder model observed other");
  CHECK_MENTIONS(ws.run({"lineage", "--downstream", "data/never.txt"}, 1).err, "searched the 7 runs");
}

TEST_CASE("downstream names a teammate's affected versions in a fresh clone, or fails") {
  TestWorkspace ws;
  write_names_project(ws);
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.run({"model", "register", ":model", "m"});
  ws.run({"model", "alias", "m@1", "production"});
  ws.run({"model", "register", ":other", "clean"});
  ws.shell("rm -rf .mlbuild mlbuild-out; echo rows > data/names.txt; mv ../cache ../away");
  CHECK_MENTIONS(ws.run({"lineage", "--downstream", "data/names.txt"}, 1).err, "would be incomplete");

  ws.shell("mkdir ../cache");
  CHECK_MENTIONS(ws.run({"lineage", "--downstream", "data/names.txt"}, 1).err, "m@1 is not whole");

  ws.shell("rm -rf ../cache; mv ../away ../cache");
  const std::string said = ws.run({"lineage", "--downstream", "data/names.txt"}).out;
  CHECK_MENTIONS(said, "affected: m@1");
  CHECK_MENTIONS(said, "which is m@production");
  CHECK_MENTIONS(said, "2 registered versions");
  CHECK_OMITS(said, "clean@1");
}

}  // namespace
}  // namespace mlbuild::test
