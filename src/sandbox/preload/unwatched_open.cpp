// Preloaded into the programs of a step that has a large folder mounted. The key covers all of that folder,
// so the tracer need not hear that a file in it is read. Whatever this does not open is watched as usual.
//
// It links to no library, so that it loads beside any C library.

#undef _FORTIFY_SOURCE

#include "sandbox/preload/unwatched_open.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdlib>
#include <cstring>

#include "sandbox/kernel.h"

namespace mlbuild {
namespace {

bool is_in_mounted_folder(const char* path) {
  const char* folder = getenv(kMountedFoldersVariable);
  while (const char* end = folder != nullptr ? strchr(folder, '\n') : nullptr) {
    if (strncmp(path, folder, end - folder) == 0) {
      return strstr(path, "/..") == nullptr;
    }
    folder = end + 1;
  }
  return false;
}

/// Negative unless the path leads into a mounted folder by no link.
long open_unwatched(const char* path, int flags) {
  char absolute[PATH_MAX];
  if (path[0] != '/') {
    path += strncmp(path, "./", 2) == 0 ? 2 : 0;
    const size_t length = strlen(path);
    if (length + 2 >= sizeof(absolute) || getcwd(absolute, sizeof(absolute) - length - 1) == nullptr) {
      return -1;
    }
    char* end = absolute + strlen(absolute);
    *end = '/';
    memcpy(end + 1, path, length + 1);
    path = absolute;
  }
  const kernel::OpenHow how{.flags = static_cast<uint64_t>(flags), .resolve = kernel::kResolveNoLinks};
  return is_in_mounted_folder(path) ? syscall(kernel::kOpenat2, kUnwatchedFolder, path, &how, sizeof(how))
                                    : -1;
}

}  // namespace

extern "C" {

int preloaded_open(const char* path, int flags, ...) asm("open");
[[gnu::alias("open")]] int preloaded_open64(const char* path, int flags, ...) asm("open64");

int preloaded_open(const char* path, int flags, ...) {  // NOLINT(cert-dcl50-cpp)
  if ((flags & ~(O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW)) == O_RDONLY && path != nullptr &&
      *path != 0) {
    const int code = errno;
    const long file = open_unwatched(path, flags);
    errno = code;
    if (file >= 0) {
      return static_cast<int>(file);
    }
  }
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return openat(AT_FDCWD, path, flags, mode);
}

/// A program that was built with AddressSanitizer would refuse to start after another library.
const char* sanitizer_options() asm("__asan_default_options");
const char* sanitizer_options() {
  return "verify_asan_link_order=0";
}

}  // extern "C"
}  // namespace mlbuild
