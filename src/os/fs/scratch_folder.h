#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "os/fs/lock.h"

namespace mlbuild {

/// A folder for one process's unfinished files, inside an area that many processes share. It goes away
/// with its owner; if the owner is killed, the next owner of any folder in the area removes it.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::string& area);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  /// A path in the folder that has not been given out before. Thread-safe.
  std::string new_path();

  /// Has another thread remove some of those paths, as freeing a folder waits for the disk. Thread-safe.
  void in_background(std::function<void()> removal) noexcept;

  /// Removes the folders whose owners are gone. Returns when the oldest of the others was made,
  /// by the filesystem's clock, in nanoseconds.
  static std::optional<int64_t> sweep(const std::string& area);

 private:
  std::string path_;
  std::optional<FileLock> lock_;
  std::atomic<uint64_t> given_out_ = 0;
  std::mutex mutex_;
  std::condition_variable_any discarded_;
  std::vector<std::function<void()>> removals_;
  std::jthread remover_;
};

/// Removes a file or folder at the end of a scope.
class RemovalGuard {
 public:
  explicit RemovalGuard(std::string path) : path_(std::move(path)) {}
  /// A new path in `scratch`.
  explicit RemovalGuard(ScratchFolder& scratch) : path_(scratch.new_path()), scratch_(&scratch) {}
  RemovalGuard(const RemovalGuard&) = delete;
  RemovalGuard& operator=(const RemovalGuard&) = delete;
  ~RemovalGuard();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
  ScratchFolder* scratch_ = nullptr;
};

}  // namespace mlbuild
