#include "os/process/wait_notice.h"

#include <condition_variable>
#include <cstdio>
#include <map>
#include <mutex>
#include <vector>

#include "base/clock.h"

namespace mlbuild {
namespace {

std::mutex announcing;
std::vector<const std::function<void(const std::string&)>*> listeners;
std::map<std::string, double> quiet_until;

}  // namespace

void announce_activity(const std::string& text) {
  const std::lock_guard lock(announcing);
  if (listeners.empty()) {
    fputs(("note: " + text + "\n").c_str(), stderr);
  } else {
    (*listeners.back())(text);
  }
}

void announce_wait(const std::string& what) {
  constexpr double kSecondsBetweenRepeats = 60;
  std::unique_lock lock(announcing);
  if (steady_seconds() >= quiet_until[what]) {
    quiet_until[what] = steady_seconds() + kSecondsBetweenRepeats;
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
  const std::lock_guard lock(announcing);
  listeners.push_back(&show_);
}

WaitListener::~WaitListener() {
  const std::lock_guard lock(announcing);
  std::erase(listeners, &show_);
}

}  // namespace mlbuild
