#include <fmt/format.h>
#include <unistd.h>

#include "os/fs/files.h"
#include "os/machine.h"
#include "support/confinement.h"
#include "support/locations.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// Writes the engine's packages to ../packages, with the builder's own conda and caches.
void package(const TestWorkspace& ws) {
  if (installation_folder() != source_folder() + "/build" ||
      !contains(compiler_program(), "x86_64-conda-linux-gnu")) {
    SKIP("the wheel is made from the launcher's build with conda");
  }
  std::string builder = "env";
  for (const char* name : {"HOME", "PATH", "MLBUILD_UNITY"}) {
    builder += " " + shell_word(fmt::format("{}={}", name, environment_variable(name).value_or("")));
  }
  ws.shell(fmt::format("flock {} {} {}/src/packaging/package --torch none ../packages",
                       shell_word(installation_folder() + "/install.lock"), builder,
                       shell_word(source_folder())));
}

/// Serves ../served, and writes its port and its certificate there.
Process serve_https(const TestWorkspace& ws) {
  ws.shell(
      "cd ../served; openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out certificate "
      "-addext subjectAltName=IP:127.0.0.1");
  Process server({"python3", "-c", R"(
import http.server as h, pathlib, ssl, sys
server = h.HTTPServer(("127.0.0.1", 0), h.SimpleHTTPRequestHandler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("certificate", "key")
server.socket = context.wrap_socket(server.socket, server_side=True)
pathlib.Path("port").write_text(str(server.server_port))
print("ready", file=sys.stderr)
server.serve_forever()
)"},
                 {ws.path("../served"), ws.launch.env});
  server.wait_for("ready");
  return server;
}

/// Runs a script as another user, for whom the builder's home and the clone are unreadable. That user's
/// system trusts only the test's server.
std::string as_stranger(const TestWorkspace& ws, const std::string& script) {
  std::string hiding =
      "unset SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE; mount -t tmpfs tmpfs /etc/ssl/certs && "
      "cp ../served/certificate /etc/ssl/certs/ca-certificates.crt && ";
  for (const std::string& folder : {source_folder(), environment_variable("HOME").value()}) {
    hiding += fmt::format("mount -t tmpfs -o mode=0 tmpfs {} && ", shell_word(folder));
  }
  const std::string leaving = fmt::format("exec setpriv --reuid={0} --regid={0} --clear-groups bash -ec {1}",
                                          kOrdinaryUser, shell_word(script));
  return ws.shell(
      fmt::format("chown -R {} ..; unshare --mount sh -c {}", kOrdinaryUser, shell_word(hiding + leaving)));
}

TEST_CASE("the wheel runs a pipeline for another user, and the tarball and the .deb hold the same files") {
  TestWorkspace ws;
  if (getuid() != 0) {
    SKIP("only root can become another user");
  }
  ws.need_program("python3");
  package(ws);
  ws.write("../served/points", "1\n2\n3\n");
  const Process server = serve_https(ws);
  as_stranger(ws,
              "python3 -m venv ../venv; ../venv/bin/pip install --no-index --find-links ../packages mlbuild");
  CHECK(ws.read("../venv/bin/mlbuild").starts_with("\177ELF"));
  ws.put_first_on_path("../venv/bin");

  // Each library that is loaded on demand has a part in this.
  const std::string sum = ws.shell("cd ../served; tar czf points.tgz points; sha256sum < points.tgz");
  ws.write("fit.py", "import sys\nprint('mean', sum(map(int, open(sys.argv[1]))) / 3)\n");
  ws.write("BUILD.toml",
           fmt::format("[data]\nrule = 'fetch'\nparams = {{ urls = ['https://127.0.0.1:{}/points.tgz'], "
                       "sha256 = '{}', unpack = true }}\n",
                       ws.read("../served/port"), sum.substr(0, 64)) +
               step("fit", "python fit.py ${{inputs.data}}/points | tee $OUT",
                    "srcs = ['fit.py']\ninputs.data = ':data'\nscrape.mean = 'mean (.+)'"));
  CHECK(json_at(as_stranger(ws, "mlbuild :fit --json"), "/targets/~1~1:fit/metrics/mean") == "2");
  CHECK(json_at(as_stranger(ws, "mlbuild :fit --json"), "/targets/~1~1:fit/status") == "cached");
  CHECK(as_stranger(ws, R"(python -c 'import mlbuild; print(mlbuild.runs(":fit")[0].metrics)')") ==
        "{'mean': 2}\n");
  CHECK(!ws.shell("find ../venv -path '*/mlbuild/py.typed'").empty());
  CHECK_MENTIONS(as_stranger(ws,
                             "coproc mlbuild ui --port 0 --no-open; read -r url <&$COPROC; curl -sS "
                             "--noproxy '*' $url; kill $COPROC_PID"),
                 "startPage");
  CHECK_MENTIONS(as_stranger(ws, "mlbuild lineage mlbuild-out/fit/out"), "//:fit");
  CHECK_MENTIONS(as_stranger(ws,
                             "mlbuild init --example fashion ../new; cd ../new; "
                             "! mlbuild //models:fashion_test 2>&1"),
                 "mlbuild[torch]");

  ws.shell(
      "cd ..; python3 -m zipfile -e packages/mlbuild-*.whl wheel; mkdir tarball; "
      "tar -C tarball -xf packages/*.tar.gz; dpkg-deb --extract packages/*.deb deb; "
      "diff -r wheel/*.data/data tarball/mlbuild-*; diff -r wheel/*.data/data deb/usr");
  CHECK(ws.shell("grep -rlF " + shell_word(environment_variable("HOME").value() + "/.cache") +
                 " ../wheel || true") == "");
  const std::string licences = ws.shell("cd ../wheel/*.data/data/share/doc/mlbuild/licenses; find -type f");
  for (const char* library :
       {"libcurl", "libgit2", "libarchive", "openssl", "libstdcxx", "cli11", "cpp-httplib"}) {
    CHECK_MENTIONS(licences, std::string("./") + library + "-");
  }
}

TEST_CASE("pip learns from a clone that mlbuild requires only PyTorch, and that only for the extra") {
  TestWorkspace ws;
  ws.need_program("pip3");
  ws.launch.env["PYTHONDONTWRITEBYTECODE"] = "1";
  const std::string ask =
      "pip3 install --dry-run --no-index --no-deps --break-system-packages -q --report - " +
      shell_word(source_folder());
  const std::string report = ws.shell("MLBUILD_TORCH=2.10.0 " + ask);
  CHECK(json_at(report, "/install/0/metadata/version") == trim(split(ws.run({"--version"}).out, ' ').back()));
  CHECK(json_at(report, "/install/0/metadata/requires_dist/1") == "torch==2.10.0; extra == \"torch\"");
  CHECK(json_at(report, "/install/0/metadata/requires_dist/2") == "");
  CHECK_MENTIONS(ws.shell("! MLBUILD_TORCH=2.10 " + ask + " 2>&1"), "it takes a release such as");
}

TEST_CASE("the conda package states the program's version") {
  const TestWorkspace ws;
  const std::string version(trim(split(ws.run({"--version"}).out, ' ').back()));
  const auto source = [](const std::string& name) { return read_file(source_folder() + "/" + name); };
  CHECK_MENTIONS(source("src/packaging/conda/recipe.yaml"), "version: " + version + "\n");
}

}  // namespace
}  // namespace mlbuild::test
