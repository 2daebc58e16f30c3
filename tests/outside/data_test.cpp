// Versions of data on real servers, bucket folders, and the example of `each`.

#include <optional>

#include "outside/server.h"
#include "support/locations.h"

namespace mlbuild::test {
namespace {

void use_s3(TestWorkspace& ws, const Server& server) {
  ws.launch.env["AWS_ENDPOINT_URL"] = "http://127.0.0.1:" + server.port;
  ws.launch.env["AWS_ACCESS_KEY_ID"] = "key";
  ws.launch.env["AWS_SECRET_ACCESS_KEY"] = "hunter2";
}

/// `key` may have curl's ranges.
void ask_s3(const TestWorkspace& ws, const std::string& options, const std::string& key) {
  ws.shell(
      "curl -sfZ --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3 -u key:hunter2 -H 'x-amz-content-sha256: "
      "UNSIGNED-PAYLOAD' " +
      options + " \"$AWS_ENDPOINT_URL/bucket/" + key + "\"");
}

TEST_CASE("data goes through every kind of shared cache, and only what is new is sent") {
  TestWorkspace ws;
  std::optional<Server> server;
  std::string& cache = ws.launch.env["MLBUILD_REMOTE_CACHE"];
  SECTION("a folder") {
    cache = ws.path("../cache");
  }
  SECTION("HTTP") {
    cache = "http://user:hunter2@127.0.0.1:" + server.emplace(ws, "nginx").port + "/basic/";
  }
  SECTION("S3") {
    use_s3(ws, server.emplace(ws, "s3"));
    cache = "s3://bucket/team";
  }
  ws.shell(
      "mkdir raw; for n in $(seq 1200); do echo $n > raw/$n; done; : > raw/empty; head -c 70M /dev/urandom > "
      "raw/large");
  ws.run({"data", "add", "raw"});
  const auto sent = [&] {
    return std::stoi(json_at(ws.run({"data", "push", "--json"}).out, "/paths/0/sent_files"));
  };
  CHECK(sent() == 1202);
  CHECK(sent() == 0);
  ws.write("raw/new", "new\n");
  ws.run({"data", "add", "raw"});
  CHECK(sent() == 1);
  // S3 is asked about many files by a listing, and about one by name.
  ws.write("single", "new\n");
  ws.run({"data", "add", "single"});
  for (const char* path : {"raw", "single"}) {
    const std::string blob = "cas/" + ws.shell("sha256sum single").substr(0, 64);
    if (!server) {
      ws.write("../cache/" + blob, "");
    } else if (cache.starts_with("s3:")) {
      ask_s3(ws, "-X PUT --data-binary ''", "team/" + blob);
    } else {
      ws.shell("curl -sf --noproxy '*' -X PUT --data-binary '' " + cache + blob);
    }
    CHECK_MENTIONS(ws.run({"data", "push", path}).out, "sent 1 file");
  }
  ws.shell("mv raw ../raw; rm -rf .mlbuild");
  ws.run({"data", "pull"});
  CHECK(ws.shell("diff -r raw ../raw; ls raw | wc -l") == "1203\n");
}

TEST_CASE("a bucket's folder is listed past one page, pinned, and moved by lock --update") {
  TestWorkspace ws;
  const Server server(ws, "s3");
  use_s3(ws, server);
  ask_s3(ws, "-X PUT --data-binary x", "set/many/[1-1100]");
  ask_s3(ws, "-X PUT --data-binary odd", "set/a%20b%2Bc%26%C3%A9");
  ask_s3(ws, "-X PUT --data-binary no", "settled");
  ws.write("BUILD.toml", step("a", "cd ${{inputs.d}}; (find . -type f | wc -l; cat a*) > $OUT",
                              "inputs.d = 's3://bucket/set/'"));
  CHECK(ws.build({"-n"})["//:a"].status == "stale");
  CHECK_MENTIONS(ws.build({"--locked"}, 1)["//:a"].error, "no current pin");
  CHECK_MENTIONS(ws.build().err, "downloading 1101 objects");
  CHECK(ws.output("a/out") == "1101\nodd");
  CHECK_MENTIONS(ws.run({"lineage", "//:a"}).out, "s3://bucket/set/");

  ask_s3(ws, "-X PUT --data-binary new", "set/added");
  CHECK(ws.ran() == "");
  ws.shell("rm -rf .mlbuild mlbuild-out");
  CHECK(ws.ran({"--locked"}) == "a");
  CHECK(ws.output("a/out") == "1101\nodd");
  CHECK_MENTIONS(ws.run({"lock", "--update"}).err, "downloading 1 object of");
  CHECK_MENTIONS(ws.build()["//:a"].reasons, "added added");
  CHECK(ws.output("a/out") == "1102\noddnew");

  ask_s3(ws, "-X PUT --data-binary NEW", "set/added");
  ws.shell("rm -rf .mlbuild mlbuild-out");
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "added was changed or removed after it was pinned");
  ws.write("BUILD.toml", step("a", "true", "inputs.d = 's3://nowhere/set/'"));
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "s3://nowhere/set/: there is no such bucket");
  ws.write("BUILD.toml", step("a", "true", "inputs.d = 's3://bucket/Set/'"));
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "s3://bucket/Set/: it holds no objects");
  ws.write("BUILD.toml", step("a", "true", "inputs.d = 's3://bucket/greeting'"));
  CHECK_MENTIONS(ws.run({"//:a"}, 2).err, "not a folder of a bucket");
}

TEST_CASE("the photo example embeds only new photos") {
  TestWorkspace ws;
  offer_python(ws);
  ws.shell("cp -r " + source_folder() + "/examples/photos .");
  ws.build({"//photos:neighbours"});
  const Report report = ws.build({"//photos:neighbours", "--set", "//photos:sample.count=61"});
  CHECK(std::stoi(report["//photos:embed"].reasons) <= 2);
  CHECK(occurrences(ws.output("photos/neighbours/neighbours.csv"), ".jpg,") == 2 * 61);
}

}  // namespace
}  // namespace mlbuild::test
