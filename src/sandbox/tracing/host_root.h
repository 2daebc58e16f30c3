#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "os/fs/files.h"
#include "sandbox/kernel.h"

namespace mlbuild {

/// The machine's files, which stay within the supervisor's reach once it has entered the step's root.
class HostRoot {
 public:
  /// Finds an absolute path without opening what is there. errno says why the descriptor is empty.
  Descriptor find(const std::string& path, bool follows = true) const {
    const int flags = O_PATH | O_CLOEXEC | (follows ? 0 : O_NOFOLLOW);
    const kernel::OpenHow how{.flags = static_cast<uint64_t>(flags), .resolve = kernel::kResolveInRoot};
    long file = syscall(kernel::kOpenat2, root_.get(), path.c_str(), &how, sizeof(how));
    if (file < 0 && (errno == ENOSYS || errno == EAGAIN)) {
      file = openat(root_.get(), ("." + path).c_str(), flags);
    }
    return Descriptor(static_cast<int>(file));
  }

  FileStatus status(const std::string& path, bool follows = true) const {
    const Descriptor file = find(path, follows);
    return file ? status_of(file) : FileStatus();
  }

  /// The text of a link; empty if something else is there.
  std::string link(const std::string& path) const {
    std::array<char, PATH_MAX> text{};
    std::ignore = readlinkat(find(path, false).get(), "", text.data(), text.size() - 1);
    return text.data();
  }

  /// A path by which this process can open what it has found.
  static std::string path_of(const Descriptor& file) { return "/proc/self/fd/" + std::to_string(file.get()); }

 private:
  Descriptor root_ = open_file("/", O_PATH);
};

}  // namespace mlbuild
