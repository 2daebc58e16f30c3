#include "outside/server.h"
#include "support/file_server.h"

namespace mlbuild::test {
namespace {

/// The real libraries, with a hub and a file server on the loopback address.
class WithDownloads : public TestWorkspace {
 public:
  WithDownloads() {
    offer_python(*this);
    std::erase_if(launch.env, [](const auto& variable) { return variable.first.starts_with("HF_"); });
    launch.env["HF_ENDPOINT"] = server.url("");
    launch.env["HF_HUB_DISABLE_TELEMETRY"] = "1";
    publish(std::string(40, '1'), "one");
  }

  void publish(const std::string& commit, const std::string& config) const {
    write("../served/hub/" + commit + "/config.json", config);
    write("../served/hub/" + commit + "/model.bin", "weights");
    write("../served/hub/" + commit + "/model.h5", "unused");
    write("../served/hub/main", commit);
  }

  std::string add(const std::string& script) const {
    write("t.py", script);
    return run({"add", "a", "--", "python", "t.py"}).err;
  }

  FileServer server{*this, "../served"};
};

const char* const kHubGetter = R"(import huggingface_hub as hub
def get(name, **more):
    try:
        return open(hub.hf_hub_download("org/name", name, **more)).read()
    except hub.errors.EntryNotFoundError:
        return "-"
)";

TEST_CASE("add pins what a script took from the Hub, and the target needs no network") {
  WithDownloads ws;
  const std::string script = kHubGetter + std::string("open('o', 'w').write(get('config.json') + get('no')");
  CHECK_OMITS(ws.add(script + ")"), "once more");
  CHECK_MENTIONS(ws.read("BUILD.toml"), "hf://org/name/{config.json,no}");
  CHECK_OMITS(ws.read("BUILD.toml"), "network");
  CHECK(ws.server.requests("org/name/resolve/" + std::string(40, '1') + "/config.json") == 0);

  ws.publish(std::string(40, '2'), "two");
  CHECK(ws.ran() == "");
  CHECK(ws.ran({"--force"}) == "a");
  CHECK(ws.output("a/o") == "one-");
  ws.run({"lock", "--update"});
  ws.build();
  CHECK(ws.output("a/o") == "two-");

  ws.write("t.py", script + " + get('model.bin'))");
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "hf://org/name/{model.bin}, which is not pinned");
}

TEST_CASE("add pins a snapshot by its patterns") {
  const WithDownloads ws;
  ws.add(R"(import huggingface_hub as hub, os
open("o", "w").write(" ".join(sorted(os.listdir(hub.snapshot_download("org/name", ignore_patterns="*.h5"))))))");
  CHECK_MENTIONS(ws.read("BUILD.toml"), "hf://org/name/{*!*.h5}");
  ws.build({"--force"});
  CHECK(ws.output("a/o") == "config.json model.bin");
}

TEST_CASE("add does not cache a use of the Hub that a pin cannot serve") {
  for (const std::string call : {"get('model.bin', local_dir='here')", "hub.model_info('org/name')"}) {
    const WithDownloads ws;
    ws.add(kHubGetter + ("get('config.json')\n" + call));
    CHECK_MENTIONS(ws.read("BUILD.toml"), "network = true\ncache = false\n");
  }
}

TEST_CASE("add pins a checkpoint of torch.hub") {
  WithDownloads ws;
  ws.shell("python -c \"import torch; torch.save({'w': 7}, '../served/net-1.pth')\"");
  const std::string said = ws.add("import torch\nstate = torch.hub.load_state_dict_from_url('" +
                                  ws.server.url("net-1.pth") + "')\nopen('o', 'w').write(str(state['w']))");
  CHECK_OMITS(said, "once more");
  CHECK_OMITS(ws.read("BUILD.toml"), "network");
  ws.write("t.py", ws.read("t.py") + "\nprint('again')");
  ws.remove("../served/net-1.pth");
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/o") == "7");
}

}  // namespace
}  // namespace mlbuild::test
