#include "os/machine.h"

#include <pwd.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/path.h"
#include "base/units.h"
#include "os/fs/files.h"

namespace mlbuild {

std::string user_name() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : environment_variable("USER").value_or(std::to_string(geteuid()));
}

std::string author_name() {
  const std::string given = environment_variable("MLBUILD_USER").value_or("");
  return given.empty() ? user_name() : given;
}

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

std::string processor_model() {
  // The first processor's entry is enough, and reading them all is slow on a large machine.
  std::array<char, 1024> start{};
  const ssize_t size = read(try_open("/proc/cpuinfo", O_RDONLY).get(), start.data(), start.size());
  for (const std::string_view line :
       split({start.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))}, '\n')) {
    if (line.starts_with("model name")) {
      return std::string(trim(line.substr(line.find(':') + 1)));
    }
  }
  utsname names{};
  uname(&names);
  return names.machine;
}

uint64_t memory_size() {
  auto bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const char* file : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    bytes = std::min(bytes, parse_size(try_read_file(file).value_or("")).value_or(bytes));
  }
  return bytes;
}

std::optional<std::string> find_program(const std::string& name) {
  const std::string path = environment_variable("PATH").value_or("");
  for (const std::string_view folder : split(path, ':')) {
    if (status_of(join_path(folder, name)).is_executable()) {
      return join_path(folder, name);
    }
  }
  return std::nullopt;
}

bool is_network_filesystem_type(uint32_t magic) {
  constexpr std::array<uint32_t, 13> kTypes{
      0x00006969,  // NFS
      0x0000517B,  // SMB
      0xFE534D42,  // SMB2
      0xFF534D42,  // CIFS
      0x0BD00BD0,  // Lustre
      0x47504653,  // GPFS
      0x19830326,  // BeeGFS
      0x00C36400,  // Ceph
      0x5346414F,  // AFS
      0x01021997,  // 9P
      0x01161970,  // GFS2
      0x7461636F,  // OCFS2
      0x65735546,  // FUSE, which may be any of them
  };
  return std::ranges::find(kTypes, magic) != kTypes.end();
}

bool is_on_network_filesystem(const std::string& path) {
  struct statfs filesystem{};
  return statfs(path.c_str(), &filesystem) == 0 &&
         is_network_filesystem_type(static_cast<uint32_t>(filesystem.f_type));
}

std::string installation_folder() {
  return std::string(parent_path(parent_path(read_link("/proc/self/exe"))));
}

std::string folder_named(const std::string& text, const std::string& top) {
  if (text == "~" || text.starts_with("~/")) {
    return environment_variable("HOME").value_or("") + text.substr(1);
  }
  return text.starts_with('/') ? text : join_path(top, text);
}

}  // namespace mlbuild
