#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <unordered_set>

#include "sandbox/sandbox_spec.h"

// What makes the many files of a mounted folder quick to read. A step gives the same result without it.
namespace mlbuild {

/// In the step's new root, and from it: writes the library that opens such files without the tracer.
void write_preloaded_library(const SandboxSpec& spec);

/// The step's variables, with those that preload that library.
Strings environment_with_preload(const SandboxSpec& spec);

/// An overlay is slow to find a file for the first time. So when the step lists a folder, another thread
/// looks its entries up meanwhile.
class LookAhead {
 public:
  void add(const std::string& folder);

 private:
  void run(const std::stop_token& stop);

  std::unordered_set<std::string> added_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::deque<std::string> pending_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace mlbuild
