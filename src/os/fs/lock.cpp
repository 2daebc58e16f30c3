#include "os/fs/lock.h"

#include <fcntl.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "os/process/interrupt.h"
#include "os/process/wait_notice.h"

namespace mlbuild {

FileLock::FileLock(const std::string& path) : file_(open_file(path, O_RDWR | O_CREAT)) {}

bool FileLock::try_lock(const std::string& path, uint64_t slot, Mode mode) {
  flock range{};
  range.l_type = mode == Mode::Shared ? F_RDLCK : F_WRLCK;
  range.l_whence = SEEK_SET;
  range.l_start = static_cast<off_t>(slot % (uint64_t{1} << 62));
  range.l_len = 1;
  if (fcntl(file_.get(), F_OFD_SETLK, &range) == 0) {
    return true;
  }
  if (errno != EAGAIN && errno != EACCES) {
    throw system_failure("lock", path);
  }
  return false;
}

FileLock FileLock::acquire(const std::string& path, uint64_t slot, Mode mode,
                           const std::function<void()>& on_wait) {
  FileLock lock(path);
  std::optional<WaitNotice> notice;
  // A blocking fcntl could not be ended by Ctrl-C, which may reach another thread.
  for (int attempt = 0; !lock.try_lock(path, slot, mode); ++attempt) {
    if (attempt == 0 && on_wait) {
      on_wait();
    } else if (attempt == 0) {
      notice.emplace("another mlbuild command, which holds the lock " + printable(path));
    }
    interruptible_sleep(0.001 * std::min(attempt + 1, 50));
  }
  return lock;
}

std::optional<FileLock> FileLock::try_acquire(const std::string& path, uint64_t slot) {
  FileLock lock(path);
  if (!lock.try_lock(path, slot, Mode::Exclusive)) {
    return std::nullopt;
  }
  return lock;
}

}  // namespace mlbuild
