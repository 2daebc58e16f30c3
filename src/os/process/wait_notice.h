#pragma once

#include <functional>
#include <string>
#include <thread>

// Tells the user what a command is busy with or waits for, from wherever that is.
namespace mlbuild {

/// A shorter wait is not worth a line.
constexpr double kSecondsOfSilence = 1;

/// Says what mlbuild is busy with, such as a download. A quiet build does not show it. Thread-safe.
void announce_activity(const std::string& text);

/// Says "waiting for WHAT", unless it has said so in the last minute. Thread-safe.
void announce_wait(const std::string& what);

/// Announces a wait if it is still alive after kSecondsOfSilence.
class WaitNotice {
 public:
  explicit WaitNotice(std::string what);

 private:
  std::jthread timer_;
};

/// While one lives, the newest gets the announcements in place of standard error.
class WaitListener {
 public:
  explicit WaitListener(std::function<void(const std::string&)> show);
  WaitListener(const WaitListener&) = delete;
  WaitListener& operator=(const WaitListener&) = delete;
  ~WaitListener();

 private:
  std::function<void(const std::string&)> show_;
};

}  // namespace mlbuild
