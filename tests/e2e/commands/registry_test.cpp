#include "e2e/pipeline.h"
#include "support/file_server.h"

namespace mlbuild::test {
namespace {

TEST_CASE("versions are numbered, have aliases, and outlast edits and gc") {
  const Pipeline ws;
  CHECK_MENTIONS(ws.run({"model", "register", "//:fit", "net"}).out, "net@1");
  CHECK(json_at(ws.run({"model", "register", "//:fit", "net", "--set", ":fit.rate=2", "--json"}).out,
                "/version") == "2");
  ws.run({"model", "alias", "net@1", "production"});
  CHECK(json_at(ws.run({"model", "list", "--json"}).out, "/versions/0/aliases/0") == "production");
  ws.write("fit.sh", "echo other");
  ws.build();
  ws.run({"clean"});
  ws.run({"gc", "--max-size", "0"});
  ws.run({"model", "get", "net@production", "--to", "old"});
  ws.run({"model", "get", "net@latest", "--to", "new"});
  CHECK(ws.read("old/out") == Pipeline::kModel);
  CHECK(ws.read("new/out") == "one\ntwo\nrate 2.0\n");
  CHECK_MENTIONS(ws.read("registry.toml"), ws.shell("sha256sum old/out").substr(0, 64));

  CHECK_MENTIONS(ws.run({"model", "get", "net@2", "--to", "old"}, 1).err, "there already");
  CHECK_MENTIONS(ws.run({"model", "get", "net@prodution"}, 1).err, "did you mean");
  ws.run({"model", "alias", "net@1", "latest"}, 2);
  CHECK_MENTIONS(ws.run({"compare", "net@1", "net@2"}).out, "rate");
}

TEST_CASE("a model that misses its own gate, or its test's, is refused") {
  const TestWorkspace ws;
  const std::string report = "echo '{\"accuracy\": 0.5}' | tee $OUT >> $MLBUILD_METRICS";
  ws.write("BUILD.toml", step("own", report, "expect.accuracy = '> 0.9'") + step("fit", "echo 1 > $OUT") +
                             step("test", report, "inputs.model = ':fit'\nexpect.accuracy = '> 0.9'"));
  ws.build({"-k"}, 1);
  CHECK_MENTIONS(ws.run({"model", "register", ":own", "net"}, 1).err, "expected accuracy");
  CHECK_MENTIONS(ws.run({"model", "register", ":fit", "net"}, 1).err, "gate of //:test");
  CHECK(!ws.exists("registry.toml"));
}

TEST_CASE(
    "a teammate with registry.toml and the shared cache can get, audit, reproduce and build on a version") {
  Pipeline ours;
  TestWorkspace theirs;
  ours.run({"model", "register", "//:fit", "net"});
  theirs.write("registry.toml", ours.read("registry.toml"));
  ours.launch.env["MLBUILD_REMOTE_CACHE"] = theirs.launch.env["MLBUILD_REMOTE_CACHE"] = ours.path("../cache");
  CHECK_MENTIONS(theirs.run({"model", "get", "net@1"}, 1).err, "model push");
  ours.run({"model", "push", "net@1"});

  CHECK_MENTIONS(theirs.run({"logs", "net@1"}).out, "<began");
  CHECK_MENTIONS(theirs.run({"lineage", "net@1"}).out, "raw.txt");
  CHECK_MENTIONS(theirs.run({"lineage", "net@1", "--format", "slsa"}).out,
                 ours.shell("sha256sum raw.txt").substr(0, 64));
  theirs.run({"model", "get", "net@1"});
  CHECK(theirs.read("net-1/out") == Pipeline::kModel);
  CHECK(theirs.run({"reproduce", "net@1"}).out ==
        "same    //:clean\nsame    //:fit\nnet@1 was reproduced, byte for byte\n");

  theirs.write("BUILD.toml",
               step("serve", "cat ${{inputs.model}} > $OUT", "inputs.model = 'registry:net@latest'"));
  theirs.build();
  CHECK_MENTIONS(theirs.run({"lineage", ":serve"}).out, "//:clean");
  CHECK(theirs.ran() == "");
  ours.run({"model", "register", "//:fit", "net", "--set", ":fit.rate=2"});
  theirs.write("registry.toml", ours.read("registry.toml"));
  CHECK_MENTIONS(theirs.build()["//:serve"].reasons, "registry:net@latest");
}

TEST_CASE("a file is reproduced from its record, after its sources are gone") {
  const Pipeline ws;
  ws.build_all();
  ws.shell("cp mlbuild-out/fit/out ../renamed; echo edited > fit.sh; rm clean.sh BUILD.toml");
  const std::string listing = "find . -path ./.mlbuild -prune -o -type f -printf '%p %C@\\n'";
  const std::string before = ws.shell(listing);
  CHECK(occurrences(ws.run({"reproduce", "../renamed", "--to", "../again"}).err, "<began") == 2);
  CHECK(ws.read("../again/out") == Pipeline::kModel);
  CHECK(ws.shell(listing) == before);
}

TEST_CASE("reproduce names a large input that is gone, and a step that does not repeat") {
  const TestWorkspace ws;
  ws.shell("head -c 2M /dev/zero > large.bin");
  ws.write("BUILD.toml", step("a", "wc -c < ${{inputs.in}} > $OUT", "inputs.in = 'large.bin'") +
                             step("b", "date +%N > $OUT"));
  ws.build();
  ws.run({"reproduce", ":a"});
  ws.write("large.bin", "other");
  CHECK_MENTIONS(ws.run({"reproduce", ":a"}, 1).err, "large.bin (2");
  CHECK_MENTIONS(ws.run({"reproduce", ":b"}, 1).out, "differs //:b");
}

TEST_CASE("a test's miss counts for a matrix member, and when the cache does not have it") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("fit", "echo ${{params.s}} > $OUT", "matrix.s = [1, 2]") +
                             step("test", "echo '{\"accuracy\": 0.5}' | tee $OUT >> $MLBUILD_METRICS",
                                  "inputs.model = ':fit'\nexpect.accuracy = '> 0.9'\ncache = false"));
  ws.build({}, 1);
  CHECK_MENTIONS(ws.run({"model", "register", ":fit[s=1]", "net"}, 1).err, "gate of //:test");
}

TEST_CASE("when two people register one number, git's conflict holds each version whole") {
  const Pipeline ws;
  ws.need_program("git");
  ws.run({"model", "register", "//:fit", "net"});
  ws.shell("cp registry.toml ../base");
  for (const std::string rate : {"2", "3"}) {
    ws.shell("cp ../base registry.toml");
    ws.run({"model", "register", "//:fit", "net", "--set", ":fit.rate=" + rate});
    ws.run({"model", "alias", "net@2", "best"});
    ws.shell("cp registry.toml ../side" + rate);
  }
  ws.shell("! git merge-file registry.toml ../base ../side2");
  CHECK_MENTIONS(ws.run({"model", "list"}, 2).err, "merge conflict");
  CHECK(occurrences(ws.read("registry.toml"), "best = 2") == 2);
  ws.shell(
      R"(sed -i -e '/^[<=>]\{7\}/d' -e '0,/^best/{//d}' registry.toml; sed -i '0,/versions.2/s//versions.3/' registry.toml)");
  for (const std::string number : {"2", "3"}) {
    ws.run({"model", "get", "net@" + number});
    CHECK(ws.read("net-" + number + "/out") == "one\ntwo\nrate " + number + ".0\n");
  }
}

TEST_CASE("an entry of registry.toml that was edited is refused") {
  const Pipeline ws;
  ws.run({"model", "register", "//:fit", "net"});
  const std::string sound = ws.read("registry.toml");
  ws.write("registry.toml",
           replace_all(sound, ws.shell("sha256sum mlbuild-out/fit/out").substr(0, 64), "00"));
  CHECK_MENTIONS(ws.run({"model", "get", "net@1"}, 1).err, "other files");
  ws.write("registry.toml", sound + "[net.aliases]\nlatest = 1");
  CHECK_MENTIONS(ws.run({"model", "list"}, 2).err, "cannot be an alias");
}

TEST_CASE("reproduce fetches from any recorded URL, and refuses a check's run") {
  const TestWorkspace ws;
  const FileServer server(ws, "../served");
  ws.write("../served/file", "hello");
  ws.write("BUILD.toml", "[get]\nrule = 'fetch'\nparams.urls = ['" + server.url("absent") + "', '" +
                             server.url("file") + "']\nparams.sha256 = '" +
                             ws.shell("printf hello | sha256sum").substr(0, 64) + "'");
  ws.build();
  CHECK_MENTIONS(ws.run({"reproduce", ":get"}).out, "byte for byte");
  ws.build({"--check"});
  CHECK_MENTIONS(ws.run({"reproduce", "2"}, 1).err, "was a --check");
}

/// A step whose output is new at each run.
std::string maker(const std::string& name, const std::string& more = {}) {
  return step(name, "head -c 16 /dev/urandom > $OUT", more);
}

std::string missed_gate(const std::string& name, const std::string& more) {
  return step(name, "echo accuracy 0.5 | tee $OUT",
              "scrape.accuracy = 'accuracy (.+)'\nexpect.accuracy = '> 0.9'\n" + more);
}

TEST_CASE("a gate counts however many steps below the model it stands") {
  const Strings pipelines{
      maker("predict", "inputs.m = ':it'") + missed_gate("test", "inputs.p = ':predict'"),
      maker("x", "inputs.a = ':it'") + maker("y", "inputs.b = ':x'") + maker("z", "inputs.c = ':y'") +
          missed_gate("test", "inputs.d = ':z'\ncache = false"),
      maker("export", "inputs.model = ':it'") + maker("predict", "inputs.model = ':export'") +
          missed_gate("test", "inputs.data = ':predict'"),
      maker("predict", "inputs.model = ':it'\ncheckpoint = true\nmatrix.part = [1, 2]") +
          missed_gate("test", "inputs.p = ':predict'")};
  for (const std::string& pipeline : pipelines) {
    INFO(pipeline);
    TestWorkspace ws;
    ws.launch.as_ordinary_user = true;
    ws.write("BUILD.toml", maker("it") + pipeline);
    ws.build({}, 1);
    for (const char* subject : {"//:it", "1"}) {
      CHECK_MENTIONS(ws.run({"model", "register", subject, "net"}, 1).err,
                     "gate of //:test: expected accuracy > 0.9, but it is 0.5");
    }
    CHECK(!ws.exists("registry.toml"));
  }
}

TEST_CASE("neither data nor a base model is refused over a model that was trained on it") {
  const Strings pipelines{
      missed_gate("test", "inputs.data = ':it'"),
      missed_gate("test", "inputs.rows = ':it'\ncheckpoint = true"),
      maker("clean", "inputs.raw = ':it'") + maker("fit", "inputs.data = ':clean'") +
          missed_gate("test", "inputs = { m = ':fit', labels = ':it' }"),
      maker("fit", "inputs.rows = ':it'") + missed_gate("test", "inputs.model = ':fit'"),
      maker("other", "inputs.x = 'BUILD.toml'") +
          missed_gate("test", "inputs = { model = ':other', rows = ':it' }"),
      maker("tune", "inputs.weights = ':it'\ncheckpoint = true") + missed_gate("test", "inputs.m = ':tune'"),
      maker("label", "inputs.model = ':it'") + maker("student", "inputs.data = ':label'") +
          missed_gate("test", "inputs.model = ':student'")};
  for (const std::string& pipeline : pipelines) {
    INFO(pipeline);
    const TestWorkspace ws;
    ws.write("BUILD.toml", maker("it") + pipeline);
    ws.build({}, 1);
    CHECK_MENTIONS(ws.run({"model", "register", "//:it", "it"}).err, "missed gates of //:test do not count");
  }
}

TEST_CASE("a gate below a sweep counts for its best trial, and not for its data") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           maker("rows") +
               step("fit", "echo '{\"loss\": '${{params.x}}'}' | tee $OUT >> $MLBUILD_METRICS",
                    "params.x = 0\ninputs.data = ':rows'") +
               "[tune]\nrule = 'sweep'\nparams = { target = ':fit', metric = 'loss', method = 'grid', "
               "max_parallel = 1, space = { x = { min = 1, max = 2 } } }\n" +
               maker("predict", "inputs.m = ':tune'") +
               missed_gate("test", "inputs = { p = ':predict', labels = ':rows' }"));
  ws.build({}, 1);
  ws.run({"model", "register", ":rows", "rows"});
  for (const char* subject : {":tune", "2"}) {
    CHECK_MENTIONS(ws.run({"model", "register", subject, "net"}, 1).err, "gate of //:test");
  }
  CHECK_MENTIONS(ws.run({"model", "register", "3", "loser"}, 1).err, "has not been run on its outputs");
}

TEST_CASE("an earlier run is registered by its number or id, without its sources and without building") {
  Pipeline ws;
  ws.launch.as_ordinary_user = true;
  ws.build_all();
  ws.write("fit.sh", "echo newer");
  ws.build();
  ws.remove("fit.sh");
  const Outcome first = ws.run({"model", "register", "2", "net", "--json"});
  CHECK_OMITS(first.err, "<began");
  ws.write("BUILD.toml", missed_gate("renamed", ""));
  CHECK_MENTIONS(ws.run({"model", "register", "2", "net"}, 1).err, "no longer declared");
  ws.remove("BUILD.toml");
  ws.run({"model", "register", json_at(first.out, "/run"), "net"});
  ws.run({"gc", "--max-size", "0"});
  for (const std::string number : {"1", "2"}) {
    ws.run({"model", "get", "net@" + number});
    CHECK(ws.read("net-" + number + "/out") == Pipeline::kModel);
  }
  CHECK(ws.output("fit/out") == "newer\n");
  CHECK_MENTIONS(ws.run({"model", "register", "99", "net"}, 1).err, "no run 99");
  ws.run({"model", "register", "2", "net", "--set", ":fit.rate=2"}, 2);
}

TEST_CASE("a run is judged by its own metrics and tests, not by those of the run that continued it") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("fit", "echo score ${{params.epochs}} | tee $OUT $MLBUILD_CHECKPOINT/state",
                              "params.epochs = 1\ncheckpoint.grows = 'epochs'\nscrape.score = 'score "
                              "(.+)'\nexpect.score = '> 1'") +
                             step("test", "tee $OUT < ${{inputs.m}}",
                                  "inputs.m = ':fit'\nscrape.score = 'score (.+)'\nexpect.score = '< 3'"));
  ws.build({}, 1);
  ws.build({"--set", ":fit.epochs=2"});
  ws.build({"--set", ":fit.epochs=3"}, 1);
  CHECK_MENTIONS(ws.run({"model", "register", "1", "net"}, 1).err, "gate of //:fit");
  ws.run({"model", "register", "2", "net"});
  CHECK_MENTIONS(ws.run({"model", "register", "4", "net"}, 1).err, "gate of //:test");
}

/// //:fit writes its param `q`, which //:test reports as the accuracy.
class GatedModel : public TestWorkspace {
 public:
  explicit GatedModel(const std::string& more_of_fit = "") {
    write("test.sh", "echo accuracy $(cat $1)\n");
    write("BUILD.toml", step("fit", "echo ${{params.q}} > $OUT", "params.q = 0.95\n" + more_of_fit));
    write("checks/BUILD.toml",
          step("test", "sh ../test.sh ${{inputs.model}} | tee $OUT",
               "srcs = ['../test.sh']\ninputs.model = '//:fit'\nscrape.accuracy = 'accuracy (.+)'\n"
               "expect.accuracy = '> 0.9'\nmanual = true"));
  }

  std::string refusal(Strings arguments) const {
    arguments.insert(arguments.begin(), {"model", "register"});
    return run(arguments, 1).err;
  }
};

TEST_CASE("register builds a gated test that is stale, and judges by its result") {
  const GatedModel ws;
  CHECK_MENTIONS(ws.run({"model", "register", ":fit", "net"}).out, "net@1");
  CHECK(ws.output("checks/test/out") == "accuracy 0.95\n");
  CHECK_MENTIONS(ws.refusal({":fit", "net", "--set", ":fit.q=0.2"}),
                 "gate of //checks:test: expected accuracy > 0.9, but it is 0.2");

  ws.write("test.sh", "echo accuracy 0.3\n");
  for (const char* subject : {"1", ":fit"}) {
    CHECK_MENTIONS(ws.refusal({subject, "net"}), "but it is 0.3");
  }
  ws.write("test.sh", "exit 3\n");
  CHECK_MENTIONS(ws.refusal({":fit", "net"}), "as //checks:test failed");
  CHECK_MENTIONS(
      ws.run({"model", "register", ":fit", "net", "--set", "//checks:test.inputs.model=//test.sh"}, 2).err,
      "would not test //:fit");
  CHECK_OMITS(ws.read("registry.toml"), "versions.2");
}

TEST_CASE("a model that is never cached is trained once for its test and its version") {
  const GatedModel ws("cache = false");
  ws.run({"model", "register", ":fit", "net"});
  const std::string runs = ws.run({"runs", "--json"}).out;
  CHECK(json_at(runs, "/runs/0/label") == "//checks:test");
  CHECK(json_at(runs, "/runs/1/run") == "1");
}

TEST_CASE("an earlier run that was never tested is not registered") {
  const GatedModel ws;
  ws.build({":fit", "--set", ":fit.q=0.99"});
  CHECK_MENTIONS(ws.refusal({"1", "net"}), "//checks:test has a gate and has not been run on its outputs");
  const Outcome mended = ws.run({"model", "register", ":fit", "net", "--set", ":fit.q=0.99", "--json"});
  CHECK(json_at(mended.out, "/run") ==
        json_at(ws.run({"model", "register", "1", "net", "--json"}).out, "/run"));
}

TEST_CASE("nothing is registered from a checkout that leaves out a package") {
  const GatedModel ws;
  ws.need_program("git");
  ws.shell(
      "git init -q; git add -A; git -c user.name=a -c user.email=a@example.com commit -q -m all; "
      "git sparse-checkout set --cone other");
  CHECK_MENTIONS(ws.refusal({":fit", "net"}), "lacks checks/BUILD.toml");
  ws.shell("git sparse-checkout add checks");
  ws.run({"model", "register", ":fit", "net"});
}

TEST_CASE("a failed run is not registered") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("fit", "echo 1 > $OUT; exit 3"));
  ws.build({}, 1);
  CHECK_MENTIONS(ws.run({"model", "register", "1", "net"}, 1).err, "its status is failed");
  CHECK(!ws.exists("registry.toml"));
}

TEST_CASE("a run that gc took is registered from mlbuild-out or the shared cache, or else refused") {
  TestWorkspace ws;
  ws.write("BUILD.toml",
           "[fit]\noutputs = { model = 'model/', card = 'card' }\n"
           "command = 'echo weights > ${{outputs.model}}/w; echo card > ${{outputs.card}}'");
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.build();
  ws.launch.env.erase("MLBUILD_REMOTE_CACHE");
  ws.run({"gc", "--max-size", "0"});
  SECTION("from mlbuild-out") {}
  SECTION("from the shared cache") {
    ws.run({"clean"});
    CHECK_MENTIONS(ws.run({"model", "register", "1", "net"}, 1).err, "is no longer in the store");
    CHECK(!ws.exists("registry.toml"));
    ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  }
  ws.run({"model", "register", "1", "net"});
  ws.run({"model", "get", "net@1"});
  CHECK(ws.read("net-1/model/w") + ws.read("net-1/card") == "weights\ncard\n");
}

}  // namespace
}  // namespace mlbuild::test
