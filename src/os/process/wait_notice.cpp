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

void announce_wait(const std::string& what) {
  constexpr double kSecondsBetweenRepeats = 60;
  Announcements& all = announcements();
  const std::lock_guard lock(all.mutex);
  double& quiet_until = all.quiet_until[what];
  if (steady_seconds() < quiet_until) {
    return;
  }
  quiet_until = steady_seconds() + kSecondsBetweenRepeats;
  if (all.listeners.empty()) {
    fputs(("note: waiting for " + what + "\n").c_str(), stderr);
  } else {
    (*all.listeners.back())("waiting for " + what);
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
