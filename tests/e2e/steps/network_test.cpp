#include "e2e/every_sandbox.h"
#include "support/file_server.h"

namespace mlbuild::test {
namespace {

/// Python with a function `get` that gives a served file, or "fallback".
std::string python_getter(const FileServer& server) {
  return "import urllib.request\ndef get():\n    try:\n        return urllib.request.urlopen('" +
         server.url("file") + "').read().decode()\n    except OSError:\n        return 'fallback'\n";
}

void declare_observed_script(const TestWorkspace& ws, const std::string& more = {}) {
  ws.write("BUILD.toml", step("a", "python3 t.py > $OUT", "may_read = ['.']\n" + more));
}

TEST_IN_EVERY_SANDBOX(added_download, "a command that add saw connect is not served from the cache") {
  ws.need_program("python3");
  ws.write("../served/file", "monday");
  const FileServer server(ws, "../served");
  ws.write("t.py", python_getter(server) + "open('o', 'w').write(get())\n");
  const std::string said = ws.run({"add", "a", "--", "python3", "t.py"}).err;
  CHECK_MENTIONS(said, "localhost:" + server.port());
  CHECK_MENTIONS(said, "fetch");
  CHECK_MENTIONS(ws.read("BUILD.toml"), "network = true\ncache = false\n");
  ws.write("../served/file", "tuesday");
  ws.build();
  CHECK(ws.output("a/o") == "tuesday");
}

TEST_IN_EVERY_SANDBOX(network_fallback,
                      "an observed step that goes on without the network must declare that") {
  ws.need_program("python3");
  ws.write("../served/file", "served");
  const FileServer server(ws, "../served");
  ws.write("t.py", python_getter(server) + "print(get())\n");
  declare_observed_script(ws, "network = false");
  ws.build();
  CHECK(ws.output("a/out") == "fallback\n");

  declare_observed_script(ws);
  const std::string said = ws.run({"//:a"}, 1).err;
  CHECK_MENTIONS(said, "network = true");
  CHECK_MENTIONS(said, "network = false");

  declare_observed_script(ws, "network = true");
  ws.build();
  CHECK(ws.output("a/out") == "served\n");
}

TEST_IN_EVERY_SANDBOX(own_listeners, "a step's own ports are not the network, even before they are open") {
  ws.need_program("python3");
  ws.write("t.py", R"(import socket
with socket.socket() as free:
    free.bind(("127.0.0.1", 0))
    address = free.getsockname()
assert socket.socket().connect_ex(address) != 0
with socket.create_server(address):
    socket.create_connection(("localhost", address[1])).close()
)");
  declare_observed_script(ws);
  ws.build();
  ws.run({"add", "b", "--", "python3", "t.py"});
  CHECK_OMITS(ws.read("BUILD.toml"), "network");
}

TEST_IN_EVERY_SANDBOX(tracker_connections,
                      "a tracker's connections do not count, but those of its callbacks do") {
  ws.need_program("python3");
  ws.write("../served/file", "served");
  const FileServer server(ws, "../served");
  ws.write("mlflow.py", python_getter(server) + "def autolog(fit):\n    return fit()\n");
  ws.write("t.py", "import mlflow\nmlflow.get()\n");
  declare_observed_script(ws);
  ws.build();
  ws.run({"add", "b", "--", "python3", "t.py"});
  CHECK_MENTIONS(ws.read("BUILD.toml"), "network = true");
  CHECK(ws.ran({"//:b"}) == "");

  ws.write("t.py", python_getter(server) + "import mlflow\nmlflow.autolog(get)\n");
  CHECK_MENTIONS(ws.build({"//:a"}, 1)["//:a"].error, "went on without the network");
}

TEST_IN_EVERY_SANDBOX(cached_downloads, "pinned downloads appear in the caches of the step's home") {
  const std::string commit(40, '1');
  for (const char* name : {"config.json", "model.bin", "other.bin", "model.h5"}) {
    ws.write("../served/hub/" + commit + "/" + name, name);
  }
  ws.write("../served/hub/main", commit);
  const FileServer hub(ws, "../served");
  ws.launch.env["HF_ENDPOINT"] = hub.url("");
  ws.write("weights", "1");
  ws.write("BUILD.toml", step("a", "(cd ~/.cache; echo $HF_HUB_OFFLINE; find . -type f | sort) > $OUT",
                              "inputs.model = 'hf://org/name/{absent.json,config.json,*.bin!other*}'\n"
                              "inputs.weights = { from = 'weights', at = '~/.cache/torch/w.pth' }"));
  ws.build();
  const std::string top = "./huggingface/hub/models--org--name/";
  CHECK(ws.output("a/out") == join({"1", top + ".no_exist/" + commit + "/absent.json", top + "refs/main",
                                    top + "snapshots/" + commit + "/config.json",
                                    top + "snapshots/" + commit + "/model.bin", "./torch/w.pth\n"},
                                   "\n"));
}

/// gloo and NCCL listen on such an address, and connect before the listener is there.
const char* const kOwnAddressScript = R"(import socket, sys
place = socket.socket()
place.bind((sys.argv[1], 0))
address = place.getsockname()
assert socket.socket().connect_ex(address) == 111
place.listen()
socket.create_connection(address).close()
assert socket.socket().connect_ex(("127.0.0.1", int(sys.argv[2]))) != 0
)";

TEST_CASE("without a network namespace, a step reaches its own listeners on any address, and no others") {
  TestWorkspace ws;
  need_namespaces(ws);
  ws.need_program("python3");
  const FileServer other(ws, "../served");
  const std::string address(trim(ws.shell("hostname -I | tr ' ' '\\n' | grep -m1 '\\.' || echo 127.0.0.2")));
  ws.write("t.py", kOwnAddressScript);
  ws.write("BUILD.toml",
           step("a", "python3 t.py " + address + " " + other.port() + "; touch $OUT", "srcs = ['t.py']"));
  ws.launch.without_namespaces = true;
  SECTION("watched") {}
  SECTION("unwatched") {
    ws.launch.without_observation = true;
    CHECK_MENTIONS(ws.run({"doctor"}).out, "mirrored");
    // A proxy's port is refused on every host, though nothing listens there on this one.
    ws.write("t.py",
             std::string(kOwnAddressScript) + "assert socket.socket().connect_ex(('127.0.0.1', 3128)) == 13");
  }
  CHECK(ws.ran() == "a");
}

TEST_CASE("a site that forbids only network namespaces keeps the others, and steps still have no network") {
  const TestWorkspace ws;
  need_namespaces(ws);
  ws.need_program("python3");
  const FileServer other(ws, "../served");
  ws.write("t.py", kOwnAddressScript);
  ws.write("BUILD.toml",
           step("a", "python3 t.py 127.0.0.1 " + other.port() + "; pwd > $OUT", "srcs = ['t.py']"));
  ws.shell("unshare --user --map-root-user sh -c " +
           shell_word("echo 0 > /proc/sys/user/max_net_namespaces && exec " + shell_word(mlbuild_program()) +
                      " :a"));
  CHECK(ws.output("a/out").starts_with("/mlbuild/"));
}

TEST_CASE("a step with the network has InfiniBand's devices, and another has not") {
  const TestWorkspace ws;
  need_namespaces(ws);
  const std::string command = "ls /dev/infiniband > $OUT || true";
  ws.write("BUILD.toml", step("a", command, "network = true") + step("b", command));
  ws.write("../dev/infiniband/uverbs0", "");
  ws.shell("unshare --user --map-root-user --mount sh -ec " +
           shell_word(
               "for name in null urandom; do touch ../dev/$name; mount --bind /dev/$name ../dev/$name; done; "
               "mount --rbind ../dev /dev; exec " +
               shell_word(mlbuild_program()) + " //..."));
  CHECK(ws.output("a/out") == "uverbs0\n");
  CHECK(ws.output("b/out") == "");
}

}  // namespace
}  // namespace mlbuild::test
