#include "support/locations.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// Has a mock bucket, and stand-ins for the vendors' commands, which fail until a test says otherwise.
class WithBucket : public TestWorkspace {
 public:
  explicit WithBucket(const std::string& kind)
      : server({"python3", source_folder() + "/tests/outside/bucket_server.py", kind}, {top, launch.env}) {
    server.wait_for(" is the port");
    url = "http://127.0.0.1:" + server.err().substr(0, server.err().find(' '));
    for (const char* variable :
         {"AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST", "AZURE_STORAGE_SERVICE_ENDPOINT"}) {
      launch.env[variable] = url;
    }
    for (const char* name : {"aws", "gcloud", "az"}) {
      command(name, "echo 'please log in' >&2; exit 1");
    }
    put_first_on_path("../vendors");
    launch.env["MLBUILD_REMOTE_CACHE"] = kind.size() == 2 ? kind + "://account/team" : url;
    write("BUILD.toml", step("a", "head -c ${{params.size}} /dev/zero > $OUT", "params.size = '1K'"));
  }

  void command(const std::string& name, const std::string& script) const {
    write("../vendors/" + name, "#!/bin/sh\necho \"$*\" >> " + path("../asked") + "\n" + script + "\n", 0755);
  }

  void put(const std::string& path, const std::string& content) const {
    shell(
        "curl -sf --noproxy '*' -X PUT -H 'Authorization: Bearer hunter2' -H 'x-ms-version: 1' "
        "-H 'x-ms-blob-type: BlockBlob' -d " +
        shell_word(content) + " " + shell_word(url + "/" + path));
  }

  void check_it_is_shared(const Strings& arguments = {}) const {
    CHECK_OMITS(build(arguments).err, "goes on without");
    remove(".mlbuild");
    remove("mlbuild-out");
    CHECK(build(arguments).with_status("cached") == "a");
  }

  Process server;
  std::string url;
};

TEST_CASE("a bucket in another region is followed there") {
  WithBucket ws("s3");
  ws.launch.env["AWS_ACCESS_KEY_ID"] = ws.launch.env["AWS_SECRET_ACCESS_KEY"] = "key";
  ws.check_it_is_shared();
  CHECK(occurrences(ws.server.err(), "/us-east-1/") == 2);
  CHECK_FALSE(ws.exists("../asked"));
}

TEST_CASE("a redirect that leads nowhere, or to a page, is no success") {
  const WithBucket lost("lost");
  CHECK_MENTIONS(lost.build().err, "answered 301");
  lost.write("BUILD.toml", "[a]\nrule = 'fetch'\nparams = { urls = ['" + lost.url + "/file'], sha256 = '" +
                               std::string(64, '0') + "' }");
  CHECK_MENTIONS(lost.build({}, 1)["//:a"].error, "answered 301");
  CHECK_MENTIONS(WithBucket("login").build().err, "stored nothing");
}

TEST_CASE("a role's, a sign-on's or a process's keys come from AWS's command, and again before they expire") {
  WithBucket ws("s3");
  SECTION("a role") {
    ws.write("../home/.aws/config",
             "[default]\nrole_arn = a\nsource_profile = default\naws_access_key_id = base\n");
  }
  SECTION("single sign-on") {
    ws.write("../home/.aws/config", "[profile work]\r\nsso_session = a\r\n");
    ws.launch.env["AWS_PROFILE"] = "work";
  }
  SECTION("a process") {
    ws.write("../home/.aws/config", "[default]\ncredential_process = vault\n");
  }
  CHECK_MENTIONS(ws.build().err, "please log in");
  const auto give_keys_for = [&](const std::string& time) {
    ws.remove("../asked");
    ws.command("aws",
               R"(echo '{"Version": 1, "AccessKeyId": "LENT", "SecretAccessKey": "s", "SessionToken": "brief",
        "Expiration": "'$(date -Iseconds -d ')" +
                   time + R"(')'"}')");
  };
  give_keys_for("1 hour");
  ws.check_it_is_shared();
  CHECK(ws.read("../asked") ==
        "configure export-credentials --format process\nconfigure export-credentials --format process\n");
  CHECK_MENTIONS(ws.server.err(), "Credential=LENT/");
  CHECK_MENTIONS(ws.server.err(), " brief\n");
  give_keys_for("now");
  ws.build({"--force"});
  CHECK(occurrences(ws.read("../asked"), "\n") > 1);
}

TEST_CASE("a Google bucket is a shared cache") {
  WithBucket ws("gs");
  CHECK_MENTIONS(ws.build().err, "please log in");
  ws.command("gcloud", "echo hunter2");
  ws.check_it_is_shared();
  CHECK_MENTIONS(ws.server.err(), "PUT /account/team/cas/");
}

TEST_CASE("an Azure container is a shared cache, and takes a large file in blocks") {
  WithBucket ws("az");
  SECTION("with a login") {
    ws.command("az", "echo hunter2");
    ws.check_it_is_shared();
  }
  SECTION("with a signature") {
    ws.launch.env["AZURE_STORAGE_SAS_TOKEN"] = "?sv=1&sig=hunter2";
    ws.check_it_is_shared({"--set", ":a.size=257M"});
  }
  CHECK_MENTIONS(ws.server.err(), "PUT /team/cas/");
}

TEST_CASE(
    "S3 may ask to slow down, stall a download, or take long to join parts; and its errors keep their "
    "names") {
  WithBucket ws("s3");
  ws.launch.env["AWS_ACCESS_KEY_ID"] = ws.launch.env["AWS_SECRET_ACCESS_KEY"] = "key";
  ws.put("fault", "SlowDown");
  ws.check_it_is_shared();

  ws.put("fault", "stall");
  ws.check_it_is_shared({"--set", ":a.size=2M"});
  CHECK(occurrences(ws.server.err(), "resumed") == 1);

  ws.put("fault", "slow");
  ws.check_it_is_shared({"--set", ":a.size=33M"});

  ws.put("fault", "ExpiredToken");
  CHECK_MENTIONS(ws.build({"--set", ":a.size=1"}).err, "400 (ExpiredToken)");
}

TEST_CASE("a profile's endpoint under [services] is used, with its certificate") {
  WithBucket ws("s3");
  ws.shell(
      "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 "
      "-keyout ../both -out ../certificate; cat ../certificate >> ../both");
  Process secure(
      {"env", "CERTIFICATE=../both", "python3", source_folder() + "/tests/outside/bucket_server.py", "s3"},
      {ws.top, ws.launch.env});
  secure.wait_for(" is the port");
  ws.launch.env.erase("AWS_ENDPOINT_URL");
  ws.launch.env["AWS_CA_BUNDLE"] = ws.path("../certificate");
  ws.write("../home/.aws/config",
           "[default]\naws_access_key_id = a\naws_secret_access_key = b\nservices = own\nendpoint_url = " +
               ws.url + "\n[services own]\ns3 =\n  endpoint_url = https://127.0.0.1:" +
               secure.err().substr(0, secure.err().find(' ')) + "\nsts =\n  endpoint_url = " + ws.url + "\n");
  ws.check_it_is_shared();
  CHECK_MENTIONS(secure.err(), "PUT /account/team/cas/");
  ws.write("../home/.aws/config", replace_all(ws.read("../home/.aws/config"), "= own", "= Own"));
  CHECK_MENTIONS(ws.build({"--force"}).err, "has no [services Own]");
  CHECK_OMITS(ws.server.err(), "/account");
}

TEST_CASE("a folder in Google's or Azure's storage is an input, and is not sent the shared cache's token") {
  std::string kind = "gs";
  SECTION("Google") {}
  SECTION("Azure") {
    kind = "az";
  }
  WithBucket ws(kind);
  ws.launch.env.erase("MLBUILD_REMOTE_CACHE");
  ws.launch.env["MLBUILD_REMOTE_CACHE_TOKEN"] = "for-the-cache";
  for (const char* key : {"rows/a%20%26%20b", "rows/deep/c", "rowsmore"}) {
    ws.put(std::string("store/") + key, "x");
  }
  ws.write("BUILD.toml",
           step("a", "cd ${{inputs.rows}}; grep -R x | sort > $OUT",
                "inputs.rows = '" + kind + (kind == "az" ? "://account/store/rows/'" : "://store/rows/'")));
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "401");
  ws.command(kind == "az" ? "az" : "gcloud", "echo hunter2");
  ws.build();
  CHECK(ws.output("a/out") == "a & b:x\ndeep/c:x\n");
  CHECK(ws.ran({"--locked"}) == "");
  CHECK_OMITS(ws.server.err(), "for-the-cache");
}

}  // namespace
}  // namespace mlbuild::test
