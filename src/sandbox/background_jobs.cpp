#include "sandbox/background_jobs.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>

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
  daemons.clear();
  double cpu_seconds = 0;
  uint64_t bytes_written = 0;
  for (const ProcessStatus& process : descendants()) {
    if (is_job(process)) {
      commands.push_back(commands_[process.id] = process.command_line());
      cpu_seconds += process.cpu_seconds;
      bytes_written += process.bytes_written();
    } else if (!process.has_ended && process.parent == getpid()) {
      daemons.push_back(process.command_line());
    }
  }
  // A server that polls uses a little CPU too.
  constexpr double kIdleCpuFraction = 0.01;
  if (bytes_written != bytes_written_ ||
      std::abs(cpu_seconds - cpu_seconds_) > kIdleCpuFraction * kIdleSeconds) {
    busy_at_ = now;
    cpu_seconds_ = cpu_seconds;
    bytes_written_ = bytes_written;
  }
  return commands;
}

void BackgroundJobs::note_exit(pid_t process, int wait_status, double waited) {
  constexpr int kShellsOffset = 128;
  const int signal =
      WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status) - kShellsOffset;
  // `kill -9` as the command's last act, unlike a lack of memory, ends a job at once.
  const bool was_ended = signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGPIPE ||
                         (signal == SIGKILL && waited < 1);
  if (wait_status != 0 && !was_ended) {
    failed.push_back(commands_[process].empty() ? "one that ended at once" : commands_[process]);
  }
}

}  // namespace mlbuild
