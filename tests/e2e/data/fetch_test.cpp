#include "support/file_server.h"

namespace mlbuild::test {
namespace {

const char* const kData = "a,b\n1,2\n";

/// A workspace with ../served/data.csv, and one fetch target, //:get.
class Download : public TestWorkspace {
 public:
  Download() { write("../served/data.csv", kData); }

  std::string sha256(const std::string& name) const {
    return shell("sha256sum ../served/" + name).substr(0, 64);
  }
  std::string file_url(const std::string& name) const { return "file://" + path("../served/" + name); }

  void declare(Strings urls, const std::string& params) const {
    for (std::string& url : urls) {
      url = quote(url);
    }
    write("BUILD.toml",
          "[get]\nrule = 'fetch'\n[get.params]\nurls = [" + join(urls, ", ") + "]\n" + params + "\n");
  }

  void declare(const Strings& urls) const { declare(urls, "sha256 = " + quote(sha256("data.csv"))); }

  void declare_archive(const std::string& name) const {
    declare({file_url(name)}, "unpack = true\nsha256 = " + quote(sha256(name)));
  }
};

TEST_CASE("a download happens once, and its URLs are not in the key") {
  const Download ws;
  FileServer server(ws, "../served");
  ws.declare({server.url("data.csv")});
  CHECK(ws.build()["//:get"].outputs.at("file") == "mlbuild-out/get/file");
  CHECK(ws.output("get/file") == kData);
  ws.declare({server.url("moved/data.csv")});
  CHECK(ws.ran() == "");
  CHECK(server.requests("data.csv") == 1);
}

TEST_CASE("URLs are tried in order, past one that is missing and one with the wrong bytes") {
  const Download ws;
  FileServer server(ws, "../served");
  ws.write("../served/wrong.csv", "other");
  ws.declare({server.url("absent.csv"), server.url("wrong.csv"), server.url("moved/data.csv"),
              server.url("unasked")});
  ws.build();
  CHECK(ws.output("get/file") == kData);
  CHECK(server.requests("absent.csv") == 1);
  CHECK(server.requests("unasked") == 0);
}

TEST_CASE("a busy server and a broken transfer are tried again") {
  for (const char* path : {"busy/data.csv", "cut/data.csv"}) {
    const Download ws;
    FileServer server(ws, "../served");
    ws.declare({server.url(path)});
    ws.build();
    CHECK(ws.output("get/file") == kData);
    CHECK(server.requests(path) == 2);
  }
}

TEST_CASE("a broken download goes on from its last byte, for as long as bytes come") {
  const Download ws;
  FileServer server(ws, "../served");
  ws.declare({server.url("drip/data.csv")});
  ws.build();
  CHECK(ws.output("get/file") == kData);
  CHECK(server.requests("drip/data.csv") == 8);
  CHECK(server.requests("drip/data.csv from 7") == 1);
}

TEST_CASE("a broken download starts anew if the server ignores ranges") {
  const Download ws;
  FileServer server(ws, "../served");
  ws.declare({server.url("whole/data.csv")});
  ws.build();
  CHECK(ws.output("get/file") == kData);
  CHECK(server.requests("whole/data.csv from 4") == 1);
}

TEST_CASE("a download waits out a rate limit, unless that lasts too long") {
  const Download ws;
  FileServer server(ws, "../served");
  ws.declare({server.url("closed/data.csv")});
  CHECK_MENTIONS(ws.build({}, 1)["//:get"].error, "a wait of 3600s");
  ws.declare({server.url("limited/data.csv")});
  ws.build();
  CHECK(server.requests("limited/data.csv") == 2);
}

TEST_CASE("a wrong checksum fails, shows the right one, and keeps nothing") {
  const Download ws;
  ws.declare({ws.file_url("data.csv")}, "sha256 = '" + std::string(64, '0') + "'");
  CHECK_MENTIONS(ws.build({}, 1).err, ws.sha256("data.csv"));
  CHECK_FALSE(ws.exists("mlbuild-out/get/file"));
  ws.build({}, 1);
}

TEST_CASE("when every URL fails, the error names each") {
  const Download ws;
  FileServer server(ws, "../served");
  ws.declare({server.url("first.csv"), ws.file_url("second.csv")});
  const std::string said = ws.build({}, 1).err;
  for (const char* word : {"first.csv", "404", "second.csv"}) {
    CHECK_MENTIONS(said, word);
  }
}

TEST_CASE("mirrors come first, by the URL's file name, and one with the wrong bytes is passed over") {
  Download ws;
  FileServer server(ws, "../served");
  ws.write("../stale/data.csv", "other");
  ws.write("../mirror/data.csv", kData);
  ws.launch.env["MLBUILD_MIRRORS"] =
      ws.path("../absent") + ":" + ws.path("../stale") + ":" + ws.path("../mirror");
  ws.declare({server.url("data.csv")});
  ws.build();
  CHECK(ws.output("get/file") == kData);
  CHECK(server.requests("data.csv") == 0);
}

TEST_CASE("the unpacked checksum accepts the same data however it was compressed") {
  for (const char* level : {"-1", "-9 --no-name"}) {
    const Download ws;
    ws.shell(std::string("gzip --keep ../served/data.csv ") + level);
    ws.declare({ws.file_url("data.csv.gz")}, "unpacked_sha256 = " + quote(ws.sha256("data.csv")));
    ws.build();
    CHECK(ws.output("get/file") == kData);
  }
}

TEST_CASE("an archive is unpacked to a folder that a step can read") {
  const Download ws;
  ws.shell("cd ../served; mkdir -p set/empty; cp data.csv set; tar czf set.tar.gz set");
  ws.declare_archive("set.tar.gz");
  ws.write("BUILD.toml", ws.read("BUILD.toml") +
                             step("use", "cd ${{inputs.x}}; find . | sort > $OUT", "inputs.x = ':get'"));
  ws.build();
  CHECK(ws.output("get/file/set/data.csv") == kData);
  CHECK(ws.output("use/out") == ".\n./set\n./set/data.csv\n./set/empty\n");
}

TEST_CASE("an archive with a member outside its folder fails the step") {
  const Download ws;
  ws.shell("cd ../served; tar cPf bad.tar --transform 's|^|" + ws.top + "/|' data.csv");
  ws.declare_archive("bad.tar");
  CHECK_MENTIONS(ws.build({}, 1)["//:get"].error, "outside");
  CHECK_FALSE(ws.exists("data.csv"));
}

TEST_CASE("a fetch without a checksum is refused") {
  const Download ws;
  ws.declare({ws.file_url("data.csv")}, "");
  CHECK_MENTIONS(ws.run({"//:get"}, 2).err, "sha256");
}

}  // namespace
}  // namespace mlbuild::test
