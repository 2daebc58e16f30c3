#include "sandbox/landlock.h"

#include <unistd.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/path.h"
#include "os/fs/files.h"
#include "os/net/sockets.h"
#include "sandbox/kernel.h"

namespace mlbuild {
namespace {

constexpr uint64_t kRead = kernel::kLandlockExecute | kernel::kLandlockReadFile | kernel::kLandlockReadFolder;
constexpr uint64_t kRightsOfFiles = kernel::kLandlockExecute | kernel::kLandlockReadFile |
                                    kernel::kLandlockWriteFile | kernel::kLandlockTruncate;

long landlock_version() {
  return syscall(kernel::kLandlockCreateRuleset, nullptr, 0, kernel::kLandlockVersion);
}

class Ruleset {
 public:
  explicit Ruleset(kernel::LandlockRuleset handled)
      : ruleset_(static_cast<int>(syscall(kernel::kLandlockCreateRuleset, &handled, sizeof(handled), 0))) {
    if (!ruleset_) {
      throw system_failure("create", "a Landlock rule set");
    }
  }

  void allow(const std::string& path, uint64_t rights) const {
    const Descriptor file = try_open(path, O_PATH);
    const kernel::LandlockPath rule{status_of(file).is_folder() ? rights : rights & kRightsOfFiles,
                                    file.get()};
    if (file && syscall(kernel::kLandlockAddRule, ruleset_.get(), kernel::kLandlockPathRule, &rule, 0) != 0) {
      throw system_failure("allow access to", path);
    }
  }

  void allow_connecting_to(uint64_t port) const {
    const kernel::LandlockPort rule{kernel::kLandlockConnectTcp, port};
    syscall(kernel::kLandlockAddRule, ruleset_.get(), kernel::kLandlockPortRule, &rule, 0);
  }

  /// A rule covers all below it, so a folder with a hidden part is allowed entry by entry.
  void allow_around(const std::string& folder, const Strings& hidden) const {
    if (std::ranges::none_of(hidden, [&](const std::string& hole) { return is_within(hole, folder); })) {
      allow(folder, kRead);
      return;
    }
    for (const FolderEntry& entry : list_folder(folder)) {
      const std::string path = join_path(folder, entry.name);
      if (entry.type != FolderEntry::Type::Link && !contains(hidden, path)) {
        allow_around(path, hidden);
      }
    }
  }

  void enforce() const {
    if (syscall(kernel::kLandlockRestrictSelf, ruleset_.get(), 0) != 0) {
      throw system_failure("enforce", "the Landlock rule set");
    }
  }

 private:
  Descriptor ruleset_;
};

}  // namespace

bool landlock_available() {
  // The first version forbids every move between folders, which ordinary steps make.
  return landlock_version() >= 2;
}

void apply_landlock(const SandboxSpec& spec) {
  const uint64_t all = kernel::kLandlockFirstVersionRights | kernel::kLandlockRefer |
                       (landlock_version() >= 3 ? kernel::kLandlockTruncate : 0);
  const Ruleset ruleset({.files = all});
  Strings hidden;
  for (const HostFolder& folder : spec.host) {
    if (!folder.shown) {
      hidden.push_back(folder.path);
    }
  }
  for (const HostFolder& folder : spec.host) {
    if (folder.shown) {
      ruleset.allow_around(folder.path, hidden);
    }
  }
  // All that an observed step reads is noted.
  if (std::ranges::count(spec.mirrors, "/", &Mirror::place) > 0) {
    ruleset.allow("/", kRead);
  }
  for (const Mount& mount : spec.mounts) {
    ruleset.allow(mount.source, mount.writable ? all : kRead);
  }
  for (const char* path : {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty",
                           "/dev/ptmx", "/dev/pts", "/dev/shm", "/proc"}) {
    ruleset.allow(path, all);
  }
  for (const std::string& device : spec.devices) {
    ruleset.allow(device, all);
  }
  ruleset.enforce();
}

void deny_tcp_connections() {
  if (landlock_version() >= 4) {
    // Every layer forbids moves between folders unless it allows them.
    const Ruleset ruleset({.files = kernel::kLandlockRefer, .network = kernel::kLandlockConnectTcp});
    ruleset.allow("/", kernel::kLandlockRefer);
    // Those that the kernel gives to a program that takes any, and torchrun's two defaults.
    std::set<int> ports{29400, 29500};
    std::istringstream range(try_read_file("/proc/sys/net/ipv4/ip_local_port_range").value_or(""));
    int first = 0;
    int last = -1;
    range >> first >> last;
    for (int port = first; port <= last; ++port) {
      ports.insert(ports.end(), port);
    }
    for (const TcpListener& listener : tcp_listeners()) {
      ports.erase(listener.port);
    }
    for (const int port : ports) {
      ruleset.allow_connecting_to(port);
    }
    ruleset.enforce();
  }
}

}  // namespace mlbuild
