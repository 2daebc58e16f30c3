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
  CHECK(ws.read("new/out") == "one\ntwo\nrate 2\n");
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
    CHECK(ws.read("net-" + number + "/out") == "one\ntwo\nrate " + number + "\n");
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

}  // namespace
}  // namespace mlbuild::test
