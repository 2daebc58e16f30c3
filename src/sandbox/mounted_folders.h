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

/// An overlay is slow to find a file for the first time, so another thread looks files up before the step
/// reads them: those of each folder that the step lists, and meanwhile a limited number of the others.
class LookAhead {
 public:
  explicit LookAhead(const Strings& mounted) : unlisted_(mounted.begin(), mounted.end()) {}

  void add_listed(const std::string& folder);

 private:
  void run(const std::stop_token& stop);
  void look_up_entries(const std::string& path, const std::stop_token& stop);

  // Only the thread uses these.
  std::deque<std::string> unlisted_;
  std::unordered_set<std::string> done_;
  size_t entries_done_ = 0;

  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::deque<std::string> listed_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace mlbuild
