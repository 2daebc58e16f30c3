#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "environment/host/access.h"
#include "environment/host/python_folder.h"

namespace mlbuild {

/// Digests what a step found on the host: a file's bytes, or the entries that a search by Python meets.
class HostContents {
 public:
  /// No digest if it cannot be read. Only before `add_later`.
  Digest of(const Access& access);

  /// Has another thread do it, so that the step need not wait.
  void add_later(Access access);

  /// Gives those accesses in order, each with its content.
  std::deque<Access> finish();

 private:
  void run(const std::stop_token& stop);

  std::unordered_map<std::string, std::pair<FileStatus, PythonFolder>> folders_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::deque<Access> later_;
  size_t done_ = 0;
  std::jthread thread_;
};

}  // namespace mlbuild
