#include <csignal>

#include "support/pause.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// data.txt goes through prepare and train to test.
struct Pipeline : TestWorkspace {
  Pipeline() {
    write("data.txt", "abc\n");
    write("train.sh", "mkdir -p $2/parts\ncat $1 > $2/parts/weights\necho $3 >> $2/parts/weights\n");
    write("BUILD.toml", R"(
      [prepare]
      inputs = { raw = "data.txt" }
      outputs = { out = "clean.txt" }
      command = "tr a-z A-Z < ${{inputs.raw}} > ${{outputs.out}}"

      [train]
      srcs = ["train.sh"]
      inputs = { data = ":prepare" }
      params = { lr = 0.125 }
      outputs = { model = "model/" }
      command = """
        echo training with ${{params.lr}}
        sh train.sh ${{inputs.data}} ${{outputs.model}} ${{params.lr}}
        echo '{"score": '${{params.lr}}'}' >> $MLBUILD_METRICS"""

      [test]
      inputs = { model = ":train" }
      outputs = { out = "verdict" }
      command = "tac ${{inputs.model}}/parts/weights > ${{outputs.out}}"
    )");
    build();
  }

  std::string say(const Strings& arguments) const { return run(arguments).out; }
};

}  // namespace

TEST_CASE("why names every cause, and the run behind the outputs when that is another") {
  const Pipeline ws;
  const std::string script = ws.read("train.sh");
  ws.write("train.sh", "# edited\n" + script);
  ws.build({"--set", "//:train.lr=0.75"});
  const std::string said = ws.say({"why", ":train"});
  CHECK_MENTIONS(said, "train.sh");
  CHECK_MENTIONS(said, "lr: 0.125 -> 0.75");
  CHECK_OMITS(said, "present outputs");

  ws.write("train.sh", script);
  ws.build();
  ws.remove("BUILD.toml");
  CHECK_MENTIONS(ws.say({"why", "//:train"}), "the present outputs of //:train come from run 2");
  const std::string json = ws.say({"why", "//:train", "--json"});
  CHECK(json_at(json, "/targets/~1~1:train/last_run/params/lr") == "0.75");
  CHECK(json_at(json, "/targets/~1~1:train/outputs_from/params/lr") == "0.125");
  CHECK_MENTIONS(ws.run({"why", "//:trian"}, 1).err, "did you mean \"//:train\"?");
  CHECK_MENTIONS(ws.run({"why", "train"}, 2).err, "neither a label nor a run");
}

TEST_CASE("lineage finds a copy by its content, and shows the runs of its time") {
  const Pipeline ws;
  ws.shell("cp mlbuild-out/train/model/parts/weights ../found.bin; cp -rL mlbuild-out/train ../folder");
  ws.build({"--set", "//:train.lr=0.7509765625"});
  for (const char* copy : {"../found.bin", "../folder", "../folder/model"}) {
    const std::string said = ws.say({"lineage", copy});
    for (const char* part : {"//:train", "lr=0.125", "train.sh", "//:prepare", "data.txt"}) {
      CHECK_MENTIONS(said, part);
    }
    CHECK_OMITS(said, "0.7509765625");
  }
  const std::string json = ws.say({"lineage", "../found.bin", "--json"});
  CHECK(json_at(json, "/matches/0/inner") == "parts/weights");
  CHECK(json_at(json, "/runs/1/label") == "//:prepare");
  CHECK_MENTIONS(ws.say({"lineage", "//:test"}), "lr=0.7509765625");

  CHECK_MENTIONS(ws.run({"lineage", ws.write("../stranger", "no build made this")}, 1).err,
                 "no recorded run");
  CHECK_MENTIONS(ws.run({"lineage", "data.txt"}, 1).err, "--downstream");
  CHECK_MENTIONS(ws.run({"lineage", "missing.bin"}, 2).err, "missing.bin");
}

TEST_CASE("downstream lists what bad data reached, and not what came after it was mended") {
  const Pipeline ws;
  ws.write("../bad.txt", "abc\n");
  ws.write("data.txt", "mended\n");
  ws.build();
  const std::string said = ws.say({"lineage", "--downstream", "../bad.txt"});
  CHECK_MENTIONS(said, "reached 3 runs");
  CHECK_MENTIONS(said, "//:test  run 3");
  CHECK_MENTIONS(ws.say({"lineage", "--downstream", "//:train"}), "//:test  run 6");
}

TEST_CASE("runs filters and sorts, as a table, JSON or CSV") {
  const Pipeline ws;
  ws.build({"//:train", "--set", "//:train.lr=0.75", "--experiment", "high"});
  ws.build({"//:train", "--set", "//:train.lr=0.5", "--experiment", "high"});
  const std::string best = ws.say({"runs", "--sort", "score", "--limit", "1"});
  CHECK_MENTIONS(best, "lr=0.75  score=0.75");
  CHECK(occurrences(best, "//:train") == 1);
  const std::string json = ws.say({"runs", "--experiment", "high", "--where", "lr<0.6", "--json"});
  CHECK(json_at(json, "/runs/0/metrics/score") == "0.5");
  CHECK(json_at(json, "/runs/1").empty());
  const std::string csv = ws.say({"runs", "//:train", "--csv"});
  CHECK_MENTIONS(csv, "params.lr,metrics.score\r\n");
  CHECK(occurrences(csv, "\r\n") == 4);
  ws.run({"runs", "--status", "failed"}, 1);
  CHECK_MENTIONS(ws.run({"runs", "--sort", "scroe"}, 2).err, "did you mean \"score\"?");
  CHECK_MENTIONS(ws.run({"runs", "--status", "ok"}, 2).err, "not a status");
}

TEST_CASE("compare follows a difference upstream to the param and the line that caused it") {
  const Pipeline ws;
  CHECK_MENTIONS(ws.run({"compare", "//:test"}, 1).err, "is the first of //:test");
  ws.write("train.sh", ws.read("train.sh") + "echo more > $2/notes\n");
  ws.build({"--set", "//:train.lr=0.5"});
  const std::string said = ws.say({"compare", "//:test"});
  CHECK_MENTIONS(said, "parts/weights changed");
  CHECK_MENTIONS(said, "param lr: 0.125 -> 0.5");
  CHECK_MENTIONS(said, "+echo more > $2/notes");
  CHECK_MENTIONS(said, "metric score: 0.125 -> 0.5  (+0.375)");
  CHECK_OMITS(said, "//:prepare");
  const std::string json = ws.say({"compare", "2", "mlbuild-out/train/model", "--json"});
  CHECK(json_at(json, "/comparisons/0/after/run") == "4");
}

TEST_CASE("a second checkout gets lineage and logs with its cache hits") {
  TestWorkspace first;
  first.launch.env["MLBUILD_CACHE_DIR"] = first.path("../cache");
  const std::string declarations = step("a", "echo spoken; echo a > $OUT") +
                                   step("b", "rev ${{inputs.a}} > $OUT", "inputs = { a = ':a' }");
  first.write("BUILD.toml", declarations);
  first.build();
  TestWorkspace second;
  second.launch.env["MLBUILD_CACHE_DIR"] = first.path("../cache");
  second.write("BUILD.toml", declarations);
  REQUIRE(second.ran().empty());
  CHECK(json_at(second.run({"lineage", "//:b", "--json"}).out, "/runs/1/label") == "//:a");
  CHECK_MENTIONS(second.run({"why", "//:a"}).out, "came from the cache");
  CHECK_MENTIONS(second.run({"logs", "//:a"}).out, "spoken");
}

TEST_CASE("a matrix's plain label stands for its members") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("m", "echo ${{params.seed}} | tee $OUT", "matrix = { seed = [41, 42] }"));
  ws.build();
  CHECK(occurrences(ws.run({"why", "//:m"}).out, "because") == 2);
  CHECK_MENTIONS(ws.run({"lineage", "//:m"}).out, "//:m[seed=42]");
  CHECK_MENTIONS(ws.run({"logs", "//:m[seed=42]"}).out, "42\n");
  CHECK_MENTIONS(ws.run({"logs", "//:m"}, 2).err, "stands for 2 targets");
}

TEST_CASE("logs follows a running step to its failure") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("BUILD.toml", step("a", "echo early; " + pause.command() + "; echo late; exit 3"));
  Process build = ws.start({"//:a"});
  wait_until("the first line",
             [&] { return contains(ws.run({"logs"}, TestWorkspace::kAnyStatus).out, "early"); });
  Process follower = ws.start({"logs", "-f", "//:a"});
  CHECK(json_at(ws.run({"runs", "--json"}).out, "/runs/0/status") == "running");
  CHECK(follower.running());
  CHECK(pause.finish(build).status == 1);
  CHECK_MENTIONS(follower.wait().out, "late\n");
  CHECK(json_at(ws.run({"logs", "1", "--json"}).out, "/run/status") == "failed");
}

TEST_CASE("a killed build's run is lost, and no longer followed") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("BUILD.toml", step("a", pause.command()));
  Process build = ws.start({"//:a"});
  wait_until("the run's record", [&] { return ws.run({"runs"}, TestWorkspace::kAnyStatus).status == 0; });
  Process follower = ws.start({"logs", "-f"});
  build.signal(SIGKILL);
  CHECK(follower.wait().status == 0);
  CHECK_MENTIONS(ws.run({"runs", "--status", "lost"}).out, "//:a");
}

TEST_CASE("report writes one file") {
  const Pipeline ws;
  CHECK(json_at(ws.say({"report", "--json"}), "/runs") == "3");
  CHECK_MENTIONS(ws.read("mlbuild-report.html"), "\"//:prepare\"");
  CHECK_MENTIONS(ws.say({"report", "--limit", "2", "-o", "../two.html"}), "the latest 2 runs");
  CHECK_MENTIONS(ws.run({"report", "-o", "no/such/folder.html"}, 1).err, "no/such/folder.html");
  ws.run({"report", "--experiment", "none"}, 1);
}

TEST_CASE("in a workspace that never built, queries find nothing and create nothing") {
  const TestWorkspace ws;
  for (const Strings& query : std::vector<Strings>{{"why", "//:a"},
                                                   {"logs"},
                                                   {"runs"},
                                                   {"lineage", "workspace.toml"},
                                                   {"compare", "1", "2"},
                                                   {"report"}}) {
    CHECK(ws.run(query, 1).out.empty());
  }
  CHECK_FALSE(ws.exists(".mlbuild"));
}

}  // namespace mlbuild::test
