#pragma once

#include <cstdint>

namespace mlbuild {

/// The one place where time is read. The engine is given a clock, so that tests can bring their own.
class Clock {
 public:
  virtual ~Clock() = default;

  static const Clock& system();

  /// Never jumps.
  virtual double steady_seconds() const;
  virtual int64_t unix_nanoseconds() const;
  int64_t unix_milliseconds() const { return unix_nanoseconds() / 1'000'000; }
};

// For code that waits for real processes, or compares with the times of real files.

inline double steady_seconds() {
  return Clock::system().steady_seconds();
}
inline int64_t unix_nanoseconds() {
  return Clock::system().unix_nanoseconds();
}
inline int64_t unix_milliseconds() {
  return Clock::system().unix_milliseconds();
}

}  // namespace mlbuild
