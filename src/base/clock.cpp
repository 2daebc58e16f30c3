#include "base/clock.h"

#include <chrono>

namespace mlbuild {
namespace {

class SystemClock : public Clock {
 public:
  double steady_seconds() const override {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  int64_t unix_nanoseconds() const override {
    return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  }
};

}  // namespace

const Clock& Clock::system() {
  static const SystemClock clock;
  return clock;
}

}  // namespace mlbuild
