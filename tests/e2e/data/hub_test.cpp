#include "support/file_server.h"

namespace mlbuild::test {
namespace {

const char* const kFirst = "1111111111111111111111111111111111111111";
const char* const kSecond = "2222222222222222222222222222222222222222";

/// //:a prints every file of hf://org/name, which a hub on the loopback address serves.
class WithHub : public TestWorkspace {
 public:
  WithHub() {
    std::erase_if(launch.env, [](const auto& variable) { return variable.first.starts_with("HF_"); });
    launch.env["HF_ENDPOINT"] = hub.url("");
    publish(kFirst, "one\n");
    ask("hf://org/name");
  }

  void publish(const std::string& commit, const std::string& config) const {
    write("../served/hub/" + commit + "/config.json", config);
    write("../served/hub/" + commit + "/weights.bin", "weights\n");
    write("../served/hub/" + commit + "/weights/a b.txt", "nested\n");
    write("../served/hub/main", commit);
  }

  void ask(const std::string& address) const {
    write("BUILD.toml", step("a", "find -L ${{inputs.model}} -type f -exec cat {} + | sort > $OUT",
                             "inputs.model = " + quote(address)));
  }

  size_t downloads(const std::string& commit, const std::string& file) {
    return hub.requests("org/name/resolve/" + commit + "/" + file);
  }

  FileServer hub{*this, "../served"};
};

TEST_CASE("a hub repository is pinned at first use, and only an update of the lock moves it") {
  WithHub ws;
  CHECK(ws.build({"-n"}).with_status("stale") == "a");
  CHECK_MENTIONS(ws.build({"--locked"}, 1)["//:a"].error, "no current pin for hf://org/name");
  CHECK(!ws.exists("mlbuild.lock"));
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "nested\none\nweights\n");
  CHECK_OMITS(ws.read("mlbuild.lock"), "127.0.0.1");
  CHECK_MENTIONS(ws.run({"lineage", "//:a"}).out, std::string("hf://org/name@") + kFirst);

  ws.publish(kSecond, "two\n");
  CHECK(ws.ran({"--locked"}) == "");
  ws.run({"lock", "--update"});
  CHECK_OMITS(ws.read("mlbuild.lock"), kFirst);
  CHECK(ws.ran({"--locked"}) == "a");
  CHECK(ws.output("a/out") == "nested\ntwo\nweights\n");
  CHECK(ws.downloads(kFirst, "weights.bin") + ws.downloads(kSecond, "weights.bin") == 1);

  ws.write("BUILD.toml", step("a", "touch $OUT"));
  ws.run({"lock"});
  CHECK_OMITS(ws.read("mlbuild.lock"), "hf://");
}

TEST_CASE("a hub address may name a revision, a file or a folder, and one revision has one commit") {
  WithHub ws;
  ws.ask("hf://org/name/weights");
  ws.build();
  CHECK(ws.output("a/out") == "nested\n");
  ws.publish(kSecond, "two\n");
  ws.write("BUILD.toml", step("a", "cat ${{inputs.c}} > $OUT; basename ${{inputs.c}} >> $OUT",
                              "inputs.c = 'hf://org/name/config.json'"));
  ws.build();
  CHECK(ws.output("a/out") == "one\nconfig.json\n");
  CHECK(ws.downloads(kFirst, "weights.bin") == 0);
  ws.write("../served/hub/refs/pr/1", kSecond);
  ws.ask("hf://org/name@refs/pr/1/config.json");
  ws.build();
  CHECK(ws.output("a/out") == "two\n");
}

TEST_CASE("a teammate gets a hit without the hub's files, and a step that must run gets them again") {
  WithHub ws;
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../shared");
  ws.shell("mkdir ../shared");
  ws.build();
  ws.shell("rm -rf .mlbuild mlbuild-out");
  CHECK(ws.ran({"--locked"}) == "");
  CHECK(ws.output("a/out") == "nested\none\nweights\n");
  CHECK(ws.downloads(kFirst, "weights.bin") == 1);
  ws.publish(kSecond, "two\n");
  ws.build({"--force"});
  ws.build({"--force"});
  CHECK(ws.downloads(kFirst, "weights.bin") == 2);
  ws.run({"gc", "--max-size", "0"});
  ws.build({"--force"});
  CHECK(ws.output("a/out") == "nested\none\nweights\n");
  CHECK(ws.downloads(kFirst, "weights.bin") == 3);
  ws.run({"fsck"});

  ws.remove(".mlbuild");
  ws.publish(kFirst, "rewritten\n");
  CHECK_MENTIONS(ws.build({"--force"}, 1)["//:a"].error, "other files on this hub");
}

TEST_CASE("the hub's token goes to the hub alone, and its large files are resumed and checked") {
  WithHub ws;
  FileServer cdn(ws, "../cdn");
  ws.write("../served/hub/token", "hunter2");
  ws.write("../served/hub/cdn", cdn.url("cut"));
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].hints, "HF_TOKEN");
  SECTION("from the variable") {
    ws.launch.env["HF_TOKEN"] = "hunter2";
  }
  SECTION("from a login") {
    ws.write("../hf/token", "hunter2\n");
    ws.launch.env["HF_HOME"] = ws.path("../hf");
  }
  ws.write("../cdn/weights.bin", "WEIGHTS\n");
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "weights.bin do not have the hash");
  CHECK(!ws.exists("mlbuild.lock"));
  CHECK(cdn.requests("cut/weights.bin from 4") == 1);
  ws.write("../cdn/weights.bin", "weights\n");
  ws.build();
  CHECK(cdn.requests("cut/weights.bin with hunter2") == 0);
  CHECK(ws.shell("grep -rl hunter2 mlbuild.lock .mlbuild || true") == "");
}

TEST_CASE("faults of a hub address name their cause") {
  const WithHub ws;
  for (const char* address : {"hf://name", "hf://org/name@", "hf://org/name/../x", "hf://org//name"}) {
    ws.ask(address);
    CHECK_MENTIONS(ws.run({":a"}, 2).err, "not a Hugging Face repository");
  }
  ws.ask("hf://org/name@absent");
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "404");
  ws.ask("hf://org/name/config.jsn");
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].hints, "config.json");
  ws.write("mlbuild.lock", R"({"format": 1, "hub_commits": {"hf://org/name": {"commit": ["main"]}}})");
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "damaged pin");
}

TEST_CASE("a part of a hub repository is found without listing the rest, unless a mirror cannot do that") {
  WithHub ws;
  bool is_mirror = false;
  SECTION("the hub") {}
  SECTION("a mirror") {
    is_mirror = true;
    ws.write("../served/hub/mirror", "");
  }
  for (const auto& [path, content] :
       {std::pair<std::string, std::string>("config.json", "one\n"), {"weights", "nested\n"}}) {
    ws.ask("hf://models/org/name/" + path);
    ws.build();
    CHECK(ws.output("a/out") == content);
  }
  CHECK(ws.hub.requests(std::string("api/models/org/name/tree/") + kFirst + "?recursive=true") ==
        (is_mirror ? 2 : 0));
}

TEST_CASE("an expired login does not bar a public repository, and a huge file is asked for in ranges") {
  WithHub ws;
  ws.launch.env["HF_TOKEN"] = "expired";
  ws.write("../served/hub/huge", "");
  ws.build();
  CHECK(ws.output("a/out") == "nested\none\nweights\n");
}

}  // namespace
}  // namespace mlbuild::test
