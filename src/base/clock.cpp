#include "base/clock.h"

#include <chrono>

namespace mlbuild {

double Clock::steady_seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int64_t Clock::unix_nanoseconds() const {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

const Clock& Clock::system() {
  static const Clock clock;
  return clock;
}

}  // namespace mlbuild
