#include "os/process/wait_notice.h"

#include <condition_variable>
#include <cstdio>
#include <map>
#include <mutex>
#include <vector>

#include "base/clock.h"

namespace mlbuild {
namespace {

struct Announcements {
  std::mutex mutex;
  std::vector<const std::function<void(const std::string&)>*> listeners;
  std::map<std::string, double> quiet_until;
};

Announcements& announcements() {
  static Announcements all;
  return all;
}

}  // namespace

void announce_activity(const std::string& text) {
  Announcements& all = announcements();
  const std::lock_guard lock(all.mutex);
  if (all.listeners.empty()) {
    fputs(("note: " + text + "\n").c_str(), stderr);
  } else {
    (*all.listeners.back())(text);
  }
}

void announce_wait(const std::string& what) {
  constexpr double kSecondsBetweenRepeats = 60;
  std::unique_lock lock(announcements().mutex);
  if (double& quiet_until = announcements().quiet_until[what]; steady_seconds() >= quiet_until) {
    quiet_until = steady_seconds() + kSecondsBetweenRepeats;
    lock.unlock();
    announce_activity("waiting for " + what);
  }
}

WaitNotice::WaitNotice(std::string what)
    : timer_([what = std::move(what)](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        if (!std::condition_variable_any().wait_for(lock, stop,
                                                    std::chrono::duration<double>(kSecondsOfSilence),
                                                    [&] { return stop.stop_requested(); })) {
          announce_wait(what);
        }
      }) {}

WaitListener::WaitListener(std::function<void(const std::string&)> show) : show_(std::move(show)) {
  const std::lock_guard lock(announcements().mutex);
  announcements().listeners.push_back(&show_);
}

WaitListener::~WaitListener() {
  const std::lock_guard lock(announcements().mutex);
  std::erase(announcements().listeners, &show_);
}

}  // namespace mlbuild
