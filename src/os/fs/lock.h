#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "os/fs/descriptor.h"

namespace mlbuild {

/// A kernel lock on one byte of a file, so one file holds any number of locks. It excludes other
/// threads as well as other processes, and cannot outlive its process.
class FileLock {
 public:
  enum class Mode { Shared, Exclusive };

  /// Waits for the lock, or throws at an interrupt. Calls `on_wait` once if it has to wait.
  static FileLock acquire(const std::string& path, uint64_t slot, Mode mode,
                          const std::function<void()>& on_wait = {});

  /// An exclusive lock, or nothing if someone holds it.
  static std::optional<FileLock> try_acquire(const std::string& path, uint64_t slot);

 private:
  explicit FileLock(const std::string& path);
  bool try_lock(const std::string& path, uint64_t slot, Mode mode);

  Descriptor file_;
};

}  // namespace mlbuild
