#include "sandbox/background_jobs.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

namespace mlbuild {

bool BackgroundJobs::is_job(const ProcessStatus& process) const {
  // `timeout` and `set -m` give a job a group of its own. Unlike a daemon, it keeps the session and the log.
  const auto shows_a_job = [&](const std::string& path) {
    return is_step_file_(path) || (path == log_ && process.session == getsid(0));
  };
  return !process.has_ended &&
         (process.group == group_ || std::ranges::any_of(process.files_being_written(), shows_a_job));
}

Strings BackgroundJobs::look(double now) {
  Strings commands;
  double cpu_seconds = 0;
  uint64_t bytes_written = 0;
  for (const ProcessStatus& process : descendants()) {
    if (is_job(process)) {
      commands.push_back(process.command_line());
      cpu_seconds += process.cpu_seconds;
      bytes_written += process.bytes_written();
    }
  }
  // A server that polls uses a little CPU too.
  constexpr double kIdleShareOfCpu = 0.01;
  if (bytes_written != bytes_written_ ||
      std::abs(cpu_seconds - cpu_seconds_) > kIdleShareOfCpu * kIdleSeconds) {
    busy_at_ = now;
    cpu_seconds_ = cpu_seconds;
    bytes_written_ = bytes_written;
  }
  return commands;
}

}  // namespace mlbuild
