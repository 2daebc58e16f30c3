#include "os/fs/optional_file.h"

#include "base/error.h"

namespace mlbuild {
namespace {

/// Call it right after the system call on `path` that failed.
void require_absent(const std::string& path) {
  // Opening a socket gives ENXIO.
  if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP && errno != ENXIO) {
    throw system_failure("read", path);
  }
}

FileStatus checked(const FileStatus& status, const std::string& path) {
  if (!status.exists()) {
    require_absent(path);
  }
  return status;
}

}  // namespace

FileStatus status_if_present(const std::string& path) {
  return checked(status_of(path), path);
}

FileStatus link_status_if_present(const std::string& path) {
  return checked(link_status_of(path), path);
}

Descriptor open_if_present(const std::string& path) {
  Descriptor file = try_open(path, O_RDONLY | O_NONBLOCK);
  if (!file) {
    require_absent(path);
    return {};
  }
  return checked(status_of(file), path).is_file() ? std::move(file) : Descriptor();
}

std::optional<std::string> read_if_present(const std::string& path) {
  const Descriptor file = open_if_present(path);
  return file ? std::optional(read_all(file, path)) : std::nullopt;
}

}  // namespace mlbuild
