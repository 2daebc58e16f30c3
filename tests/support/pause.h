#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "support/process.h"

namespace mlbuild::test {

/// A point at which a step waits for the test. It needs no shared file, so it works in any sandbox:
/// the step sleeps for an odd number of seconds, by which the test finds that process and ends it.
class Pause {
 public:
  Pause();
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause() { release(); }

  /// The shell command that waits.
  std::string command() const;

  /// Whether a step is waiting here now.
  bool reached() const { return sleeper().has_value(); }
  void wait_until_reached() const;
  void wait_until_left() const;

  /// Lets the waiting step, if there is one, go on.
  void release() const noexcept;

  /// Lets every step that comes here go on, until `process` ends.
  Outcome finish(Process& process) const;

 private:
  std::optional<pid_t> sleeper() const;

  std::string seconds_;
};

}  // namespace mlbuild::test
