#include "outside/server.h"

#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <map>
#include <random>

#include "base/path.h"
#include "os/fs/files.h"
#include "os/machine.h"
#include "support/locations.h"

namespace mlbuild::test {
namespace {

std::string find_tool(const std::string& name) {
  for (const std::string& path : {join_path(environment_variable("MLBUILD_TEST_TOOLS").value_or("/"), name),
                                  find_program(name).value_or(""), "/usr/sbin/" + name}) {
    if (status_of(path).is_executable()) {
      return path;
    }
  }
  SKIP(name + " is not installed");
  return {};
}

bool is_free(int port) {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
}

/// The first of four, which are free also 10,000 higher, as SeaweedFS needs. All are below the kernel's own
/// range.
std::string free_ports() {
  std::random_device random;
  while (true) {
    const int first = 12'000 + static_cast<int>(random() % 2000) * 4;
    bool free = true;
    for (int port = first; port < first + 4; ++port) {
      free = free && is_free(port) && is_free(port + 10'000);
    }
    if (free) {
      return std::to_string(first);
    }
  }
}

Process start_server(const TestWorkspace& ws, const std::string& kind, const std::string& folder,
                     const std::string& port) {
  const std::map<std::string, std::string> programs{
      {"slurm", "slurmd"}, {"ssh", "sshd"}, {"nginx", "nginx"}, {"s3", "weed"}, {"kubernetes", "kubelet"}};
  Launch launch{ws.top, ws.launch.env};
  launch.env["PATH"] =
      "/usr/sbin:/usr/bin:/sbin:/bin:" + std::string(parent_path(find_tool(programs.at(kind))));
  Strings words{"unshare", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc", "true"};
  if (getuid() != 0 || Process(words, launch).wait().status != 0) {
    SKIP("the test servers need root, and namespaces");
  }
  words.pop_back();
  words.insert(words.end(), {source_folder() + "/tests/outside/serve", kind, folder, port});
  return {words, launch};
}

}  // namespace

Server::Server(const TestWorkspace& ws, const std::string& kind)
    : port(free_ports()), folder(ws.path("../" + kind)), process_(start_server(ws, kind, folder, port)) {
  wait_until(
      "the server is up", [&] { return process_.err().ends_with("ready\n") || !process_.running(); }, 180);
  INFO(process_.err());
  REQUIRE(process_.running());
  if (kind == "kubernetes") {
    former_network_ = open_file("/proc/thread-self/ns/net", O_RDONLY);
    const std::string network = "/proc/" + std::to_string(process_.id()) + "/root" + folder + "/net";
    REQUIRE(setns(open_file(network, O_RDONLY).get(), CLONE_NEWNET) == 0);
  }
}

Server::~Server() {
  if (former_network_) {
    setns(former_network_.get(), CLONE_NEWNET);
  }
}

void offer_program(TestWorkspace& ws, const std::string& name) {
  ws.write("../offered/" + name,
           "#!/bin/sh\nprogram=" + shell_word(find_tool(name)) +
               "\nPATH=$PATH:${program%/*} exec \"$program\" \"$@\"\n",
           0755);
  ws.put_first_on_path("../offered");
}

void offer_python(TestWorkspace& ws) {
  const std::string python = environment_variable("MLBUILD_TEST_PYTHON").value_or("");
  if (python.empty()) {
    SKIP("MLBUILD_TEST_PYTHON is not set");
  }
  ws.launch.env["PATH"].insert(0, std::string(parent_path(python)) + ":");
}

}  // namespace mlbuild::test
