#include "e2e/pipeline.h"
#include "support/file_server.h"

namespace mlbuild::test {
namespace {

TEST_CASE("a dry run can fail on what is stale") {
  const Pipeline ws;
  CHECK(ws.build({"-n", "--fail-if-stale"}, 1).with_status("stale") == Pipeline::kAll);
  ws.build({"-n", "--fail-if-stale", "--junit", "junit.xml"}, 1);
  CHECK_MENTIONS(ws.read("junit.xml"), "failures=\"3\"");
  ws.build_all();
  ws.build({"-n", "--fail-if-stale"});
  ws.run({"//...", "--fail-if-stale"}, 2);
}

TEST_CASE("JUnit and Markdown reports have the steps and gates, and keep text as text") {
  const TestWorkspace ws;
  ws.need_program("python3");
  ws.write("BUILD.toml", step("gated", "echo '{\"a|<b>\": 1, \"c\": 1}' | tee $OUT >> $MLBUILD_METRICS",
                              "expect = { 'a|<b>' = '< 0', c = '> 0' }") +
                             step("broken", "printf '</failure>&\\1\\377'; exit 1") +
                             step("after", "true", "inputs.x = ':broken'"));
  ws.build({"-k", "--junit", "reports/junit.xml", "--summary", "summary.md"}, 1);
  ws.write("read.py", R"(import xml.etree.ElementTree as tree
for case in tree.parse("reports/junit.xml").iter("testcase"): print(case.get("name"), *[part.tag for part in case]))");
  CHECK(ws.shell("python3 read.py | LC_ALL=C sort") ==
        "//:after skipped\n//:broken failure\n//:gated expects a|<b> < 0 failure\n//:gated expects c > "
        "0\n//:gated failure\n");
  CHECK_MENTIONS(ws.read("summary.md"), "| //:gated | a\\|&lt;b> &lt; 0 | 1 | **missed** |");
}

TEST_CASE("a check says which tensors differ, by how much, and what may be why") {
  TestWorkspace ws;
  ws.need_program("python3");
  ws.write("write.py", R"(import json, os, struct, sys
header = json.dumps({name: {"dtype": "F32", "shape": [2], "data_offsets": [at, at + 8]} for name, at in (("steady", 0), ("drifting", 8))}).encode()
open(sys.argv[1], "wb").write(struct.pack("<Q", len(header)) + header + struct.pack("<4f", 1, 2, 3, float(os.environ["DRIFT"]))))");
  ws.write("BUILD.toml",
           "[a]\nsrcs = ['write.py']\nsecrets = ['DRIFT']\nresources.cpus = 2\noutputs.model = "
           "'model/'\ncommand = 'python3 write.py ${{outputs.model}}/w.safetensors'");
  ws.launch.env["DRIFT"] = "4";
  ws.build();
  ws.launch.env["DRIFT"] = "4.25";
  const std::string said = ws.build({"--check"}, 1).err;
  CHECK_MENTIONS(said, "w.safetensors changed (tensor drifting differs in 1 of 2 values, by up to 0.25)");
  CHECK_MENTIONS(said, "2 threads");
}

TEST_CASE("the end of a build runs the notify command and posts the webhook") {
  TestWorkspace ws;
  const FileServer server(ws, "../posts");
  ws.launch.env["HOOK"] = server.url("hook");
  ws.write("BUILD.toml", step("good", "true > $OUT") + step("bad", "false"));
  ws.write(
      "workspace.toml",
      "[notify]\non = 'failure'\nwebhook = '$HOOK'\ncommand = 'cat > told; echo $MLBUILD_STATUS > status'");
  ws.build({":good"});
  CHECK(!ws.exists("told"));
  ws.build({":bad"}, 1);
  CHECK(ws.read("status") == "failed\n");
  CHECK(json_at(ws.read("told"), "/targets/~1~1:bad/status") == "failed");
  CHECK(ws.read("../posts/hook") == ws.read("told"));
  ws.write("workspace.toml", "[notify]\ncommand = 'exit 3'");
  CHECK_MENTIONS(ws.build({":good"}).err, "notify command failed");
}

TEST_CASE("a detached build reports faulty declarations at once") {
  const TestWorkspace ws;
  CHECK_MENTIONS(ws.run({"//:absent", "--detach"}, 2).err, "no package");
  ws.write("BUILD.toml", step("a", "echo from the step; true > $OUT"));
  CHECK(json_at(ws.run({":a", "--detach", "--json"}).out, "/build") == "1");
  CHECK_MENTIONS(ws.run({"logs", "-f", "--build", "1"}).out, "from the step");
  CHECK_MENTIONS(ws.run({"cancel", "1"}, 1).err, "is done");
}

}  // namespace
}  // namespace mlbuild::test
