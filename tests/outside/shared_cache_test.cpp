#include <netinet/in.h>
#include <sys/socket.h>

#include <deque>
#include <optional>

#include "outside/server.h"

namespace mlbuild::test {
namespace {

/// A clone of //:data, //:fit and //:score, which read each other in that order.
class Clone : public TestWorkspace {
 public:
  explicit Clone(const Variables& settings = {}) {
    for (const auto& [name, value] : settings) {
      launch.env[name] = value;
    }
    write("BUILD.toml", step("data", "echo the rows > $OUT") +
                            "[fit]\ninputs.data = ':data'\noutputs.model = 'model/'\n"
                            "command = 'cat ${{inputs.data}} - <<< weights > ${{outputs.model}}/w; ln -s w "
                            "${{outputs.model}}/link'\n" +
                            step("score",
                                 "echo scoring; echo '{\"n\": ${{params.n}}}' >> $MLBUILD_METRICS; cat "
                                 "${{inputs.model}}/link - <<< scored > $OUT",
                                 "inputs.model = ':fit'\nparams.n = 1"));
  }

  /// How many of the three outputs the store has.
  size_t stored() const { return occurrences(shell("grep -rlx 'the rows' .mlbuild/store/blobs"), "\n"); }
};

Variables s3_settings(const Server& server) {
  return {{"MLBUILD_REMOTE_CACHE", "s3://bucket/team"},
          {"AWS_ENDPOINT_URL", "http://127.0.0.1:" + server.port},
          {"AWS_ACCESS_KEY_ID", "key"},
          {"AWS_SECRET_ACCESS_KEY", "hunter2"}};
}

TEST_CASE("a fresh clone of another user runs nothing, and downloads only what it needs") {
  const TestWorkspace host;
  std::optional<Server> server;
  Variables settings{{"MLBUILD_REMOTE_CACHE", "file://" + host.path("cache")}};
  SECTION("a folder") {
    host.shell("mkdir -m 777 cache cache/ac cache/cas; chmod 755 ..");
  }
  SECTION("HTTP with a password") {
    settings["MLBUILD_REMOTE_CACHE"] =
        "http://user:hunter2@127.0.0.1:" + server.emplace(host, "nginx").port + "/basic/";
  }
  SECTION("HTTP with a token") {
    settings = {
        {"MLBUILD_REMOTE_CACHE", "http://127.0.0.1:" + server.emplace(host, "nginx").port + "/bearer"},
        {"MLBUILD_REMOTE_CACHE_TOKEN", "hunter2"}};
  }
  SECTION("S3") {
    settings = s3_settings(server.emplace(host, "s3"));
  }
  const Clone first(settings);
  CHECK_OMITS(first.build().err, "shared cache");

  Clone second(settings);
  second.launch.as_ordinary_user = true;
  CHECK(second.build({"//:score", "-n"}).with_status("stale") == "");
  const Report report = second.build({"//:score"});
  CHECK(report.with_status("cached") == "data fit score");
  CHECK(report["//:score"].metrics.at("n") == 1);
  CHECK(second.output("score/out") == "the rows\nweights\nscored\n");
  CHECK_MENTIONS(second.run({"logs", "//:score"}).out, "scoring");
  CHECK_MENTIONS(second.run({"lineage", "//:score", "--full"}).out, "echo the rows");
  CHECK(second.stored() == 1);
  CHECK(second.ran({"//:score", "--set", "//:score.n=2"}) == "score");
  CHECK(second.stored() == 2);
  CHECK(second.shell("grep -rl hunter2 .mlbuild || true") == "");
  second.run({"fsck"});
}

TEST_CASE("twenty writers at once lose no run, and a sync with nothing new takes three requests") {
  const TestWorkspace host;
  std::optional<Server> server;
  Variables settings{{"MLBUILD_REMOTE_CACHE", host.path("cache")}};
  SECTION("a folder") {}
  SECTION("HTTP") {
    settings["MLBUILD_REMOTE_CACHE"] = "http://127.0.0.1:" + server.emplace(host, "nginx").port;
  }
  SECTION("S3") {
    settings = s3_settings(server.emplace(host, "s3"));
  }
  std::deque<Clone> writers;
  std::vector<Process> builds;
  for (int i = 0; i < 20; ++i) {
    writers.emplace_back(settings).write(
        "BUILD.toml", step("a", "echo ${{params.n}} > $OUT", "matrix.n = [" + std::to_string(i) + "]") +
                          step("fails", "echo why; false", "inputs.a = ':a'"));
  }
  builds.reserve(writers.size());
  for (const Clone& writer : writers) {
    builds.push_back(writer.start({"//..."}));
  }
  const Clone reader(settings);
  for (size_t i = 0; i < builds.size(); ++i) {
    CHECK_OMITS(reader.run({"sync"}).err, "passed over");
    // On a busy machine, SeaweedFS can keep the writers of one name waiting until they give up.
    if (const std::string said = builds[i].wait(400).err; contains(said, "cannot be written")) {
      CHECK_MENTIONS(said, "s3://bucket/team");
      writers[i].run({":a"});
    }
  }
  reader.run({"sync"});
  CHECK(occurrences(reader.run({"runs", "--status", "done", "--csv"}).out, "//:a") == 20);
  CHECK(occurrences(reader.run({"runs", "--status", "failed", "--csv"}).out, "//:fails") == 20);
  CHECK_MENTIONS(reader.run({"logs", ":fails"}).out, "why");
  reader.run({"get", ":a[n=7]", "--to", "got"});
  CHECK(reader.read("got/out") == "7\n");
  if (host.exists("../nginx")) {
    writers[0].run({"tag", "1", "last"});
    reader.run({"sync"});
    const size_t before = occurrences(host.read("../nginx/access.log"), "\n");
    CHECK(reader.run({"sync"}).out == "nothing is new\n");
    CHECK(occurrences(host.read("../nginx/access.log"), "\n") <= before + 3);
  }
}

TEST_CASE("a wrong or missing blob is a miss, and the rerun repairs it") {
  const TestWorkspace host;
  const Variables settings{{"MLBUILD_REMOTE_CACHE", host.path("cache")}};
  Clone(settings).build();
  const std::string blob =
      "cache/cas/" + host.shell("printf 'the rows\\nweights\\n' | sha256sum").substr(0, 64);
  SECTION("wrong") {
    host.write(blob, "the rows\nWEIGHTS\n");
  }
  SECTION("missing") {
    host.remove(blob);
  }
  const Clone second(settings);
  CHECK(second.ran({"//:score", "--set", "//:score.n=2"}) == "fit score");
  CHECK(second.output("score/out") == "the rows\nweights\nscored\n");
  CHECK(host.read(blob) == "the rows\nweights\n");
  CHECK(Clone(settings).ran() == "");
}

TEST_CASE("a record that was tampered with is not used") {
  const TestWorkspace host;
  const Variables settings{{"MLBUILD_REMOTE_CACHE", host.path("cache")}};
  Clone(settings).build({"//:data"});
  SECTION("its output leaves the folder") {
    host.shell(
        R"(cd cache; old=$(basename $(grep -L 'team record' $(grep -l //:data cas/*))); LC_ALL=C sed 's|\x03out\x03out|\x03out\x03../|' cas/$old > new
      new=$(sha256sum < new | cut -c1-64); test $new != $old; mv new cas/$new; sed -i s/$old/$new/ ac/*)");
  }
  SECTION("its list is not JSON") {
    host.shell("for file in cache/ac/*; do echo '[[' > $file; done");
  }
  CHECK(Clone(settings).ran({"//:data"}) == "data");
}

TEST_CASE("a read-only cache is not written, and results made without a cache are shared later") {
  const TestWorkspace host;
  Clone clone({{"MLBUILD_REMOTE_CACHE", host.path("cache")}, {"MLBUILD_REMOTE_CACHE_READ_ONLY", "1"}});
  clone.build();
  CHECK(!host.exists("cache"));
  clone.launch.env.erase("MLBUILD_REMOTE_CACHE_READ_ONLY");
  CHECK(clone.ran() == "");
  CHECK(Clone(Variables{{"MLBUILD_REMOTE_CACHE", host.path("cache")}}).ran() == "");
}

TEST_CASE("a cache that is down, silent or refusing costs one warning") {
  const TestWorkspace host;
  std::optional<Server> server;
  const Descriptor own(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof(address);
  REQUIRE(bind(own.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
  getsockname(own.get(), reinterpret_cast<sockaddr*>(&address), &size);
  std::string port = std::to_string(ntohs(address.sin_port));
  SECTION("down") {}
  SECTION("silent") {
    listen(own.get(), 8);
  }
  SECTION("refusing") {
    port = server.emplace(host, "nginx").port;
  }
  const Report report =
      Clone(Variables{{"MLBUILD_REMOTE_CACHE", "http://user:wrong-word@127.0.0.1:" + port + "/basic"}})
          .build();
  CHECK(report.ran() == "data fit score");
  CHECK(occurrences(report.err, "the shared cache") == 1);
  CHECK_OMITS(report.err, "wrong-word");
}

TEST_CASE("S3 takes a large file in parts, a profile's keys, and fetch") {
  TestWorkspace ws;
  const Server server(ws, "s3");
  ws.write("../home/.aws/credentials",
           "[other]\naws_access_key_id = no\n[team]\r\naws_access_key_id = "
           "key\r\naws_secret_access_key=hunter2\r\n");
  ws.write("../home/.aws/config", "[profile team]\nendpoint_url = http://127.0.0.1:" + server.port + "\n");
  ws.launch.env["AWS_PROFILE"] = "team";
  ws.launch.env["AWS_ENDPOINT_URL"] = "http://127.0.0.1:" + server.port;
  ws.write("workspace.toml", "[cache]\nremote = 's3://bucket/cache'");
  ws.write("BUILD.toml",
           step("large", "head -c 70M /dev/urandom > $OUT") +
               "[greeting]\nrule = 'fetch'\nparams.urls = ['s3://bucket/greeting']\nparams.sha256 = '" +
               ws.shell("printf hello | sha256sum").substr(0, 64) + "'");
  CHECK_OMITS(ws.build().err, "cannot");
  CHECK(ws.output("greeting/file") == "hello");
  ws.shell("mv mlbuild-out/large/out first; rm -rf .mlbuild mlbuild-out");
  CHECK(ws.ran() == "");
  ws.shell("cmp first mlbuild-out/large/out");
}

TEST_CASE("fetch sends its secret as a token, to a URL or to a Google bucket") {
  TestWorkspace ws;
  const Server server(ws, "nginx");
  ws.write("../nginx/files/bearer/a file", "hello");
  std::string url = "http://127.0.0.1:" + server.port + "/bearer/a%20file";
  SECTION("a URL") {}
  SECTION("a bucket") {
    url = "gs://bearer/a file";
    ws.launch.env["STORAGE_EMULATOR_HOST"] = "http://127.0.0.1:" + server.port;
  }
  ws.write("BUILD.toml", "[get]\nrule = 'fetch'\nsecrets = ['TOKEN']\nparams.urls = ['" + url +
                             "']\nparams.sha256 = '" + ws.shell("printf hello | sha256sum").substr(0, 64) +
                             "'");
  CHECK_MENTIONS(ws.build({}, 1).err, "401");
  ws.launch.env["TOKEN"] = "hunter2";
  ws.build();
  CHECK(ws.shell("grep -rl hunter2 .mlbuild || true") == "");
}

TEST_CASE("a cache's folder is not made from a slip of the pen") {
  Clone ws(Variables{{"MLBUILD_REMOTE_CACHE", "~/cache"}});
  ws.build();
  CHECK(ws.exists("../home/cache/ac"));
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = "not/mounted";
  CHECK_MENTIONS(ws.build().err, "there is no folder");
  CHECK(!ws.exists("not"));
  for (const char* url : {"127.0.0.1:1/cache", "file://host/cache"}) {
    ws.launch.env["MLBUILD_REMOTE_CACHE"] = url;
    CHECK_MENTIONS(ws.run({"//..."}, 2).err, "neither a folder nor a URL");
  }
}

TEST_CASE("a result that was forced offline, or that the cache has lost, is shared again") {
  TestWorkspace ws;
  const Variables shared{{"MLBUILD_REMOTE_CACHE", ws.path("../cache")}};
  ws.write("BUILD.toml", step("a", "date +%N > $OUT"));
  const auto seen_by_a_clone = [&] {
    const Clone clone(shared);
    clone.write("BUILD.toml", ws.read("BUILD.toml"));
    clone.build();
    return clone.output("a/out");
  };
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  ws.build();
  SECTION("forced") {
    ws.launch.env["MLBUILD_REMOTE_CACHE"] = "";
    ws.build({"--force"});
    ws.launch.env["MLBUILD_REMOTE_CACHE"] = ws.path("../cache");
  }
  SECTION("lost") {
    ws.shell("rm -r ../cache; touch -d '2 days ago' .mlbuild/store/shared/*/*");
  }
  CHECK(ws.ran() == "");
  CHECK(seen_by_a_clone() == ws.output("a/out"));
}

TEST_CASE("a dry run sees that the shared cache lacks a file") {
  const TestWorkspace host;
  const Variables settings{{"MLBUILD_REMOTE_CACHE", host.path("cache")}};
  Clone(settings).build();
  host.remove("cache/cas/" + host.shell("echo the rows | sha256sum").substr(0, 64));
  CHECK(Clone(settings).build({"//:data", "-n", "--fail-if-stale"}, 1).with_status("stale") == "data");
}

TEST_CASE("a shared hit can be reproduced after its source is edited") {
  const TestWorkspace ws;
  Clone one(Variables{{"MLBUILD_REMOTE_CACHE", ws.path("cache")}});
  Clone other(Variables{{"MLBUILD_REMOTE_CACHE", ws.path("cache")}});
  for (const Clone* clone : {&one, &other}) {
    clone->write("s.sh", "echo first");
    clone->write("BUILD.toml", step("a", "sh s.sh > $OUT", "srcs = ['s.sh']"));
    CHECK(clone->ran() == (clone == &one ? "a" : ""));
  }
  other.write("s.sh", "echo second");
  CHECK_MENTIONS(other.run({"reproduce", ":a"}).out, "byte for byte");
}

}  // namespace
}  // namespace mlbuild::test
