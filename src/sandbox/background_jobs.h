#pragma once

#include <functional>
#include <map>
#include <string>

#include "sandbox/processes.h"

namespace mlbuild {

/// Tells the jobs that a command left running in the background from its daemons, and notices when the jobs
/// sit idle. A daemon has left the command's process group, and has none of the step's files open for
/// writing.
class BackgroundJobs {
 public:
  static constexpr double kIdleSeconds = 60;

  /// `log` is the step's output pipe, as /proc spells it. `now` is in seconds.
  BackgroundJobs(pid_t group, std::string log, std::function<bool(const std::string&)> is_step_file,
                 double now)
      : group_(group), log_(std::move(log)), is_step_file_(std::move(is_step_file)), busy_at_(now) {}

  /// Looks at the caller's descendants, and gives the command lines of the jobs among them.
  Strings look(double now);

  /// Whether they have written nothing and used next to no CPU for `kIdleSeconds`, as of the last look.
  bool are_idle(double now) const { return now >= busy_at_ + kIdleSeconds; }

  /// Takes the wait status of a process that ended after the command. `waited` is for how many seconds that
  /// was.
  void note_exit(pid_t process, int wait_status, double waited);

  Strings failed;   ///< The jobs that crashed, and were not just told to end.
  Strings daemons;  ///< As of the last look.

 private:
  bool is_job(const ProcessStatus& process) const;

  pid_t group_;
  std::string log_;
  std::function<bool(const std::string&)> is_step_file_;
  std::map<pid_t, std::string> commands_;
  double busy_at_;
  double cpu_seconds_ = 0;  ///< The jobs' sum at `busy_at_`, as is `bytes_written_`.
  uint64_t bytes_written_ = 0;
};

}  // namespace mlbuild
