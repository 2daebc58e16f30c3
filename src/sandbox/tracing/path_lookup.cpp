#include "sandbox/tracing/path_lookup.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.h"
#include "os/fs/files.h"
#include "sandbox/kernel.h"

namespace mlbuild {
namespace {

Descriptor open_without_links(const std::string& path) {
  const kernel::OpenHow how{.flags = O_PATH | O_CLOEXEC, .resolve = kernel::kResolveNoLinks};
  return Descriptor(static_cast<int>(syscall(kernel::kOpenat2, AT_FDCWD, path.c_str(), &how, sizeof(how))));
}

}  // namespace

PathLookup look_up_path(const std::string& path) {
  // A step waits for this at every open. Few paths have a link, and /proc is slow to say where one leads.
  if (!contains(path, "/..")) {
    const Descriptor file = open_without_links(path);
    if (file || errno == ENOENT) {
      return {static_cast<bool>(file), normal_path(path)};
    }
  }
  const Descriptor file = try_open(path, O_PATH);
  return file ? PathLookup{true, read_link("/proc/self/fd/" + std::to_string(file.get()))} : PathLookup();
}

bool meets_link(const std::string& path) {
  return !open_without_links(path) && errno != ENOENT;
}

bool is_within_any(std::string_view path, const Strings& folders) {
  return std::ranges::any_of(folders, [path](const std::string& folder) { return is_within(path, folder); });
}

}  // namespace mlbuild
