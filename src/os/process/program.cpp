#include "os/process/program.h"

#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "os/net/sockets.h"
#include "os/process/descriptor_limit.h"
#include "os/process/interrupt.h"
#include "os/process/variables.h"

namespace mlbuild {
namespace {

Strings environment_with(const Strings& changes) {
  Strings variables = changes;
  for (const auto& [name, value] : Variables::of_process().all()) {
    const std::string start = name + "=";
    if (std::ranges::none_of(changes, [&](const std::string& change) { return change.starts_with(start); })) {
      variables.push_back(start + value);
    }
  }
  return variables;
}

std::string whole(const Descriptor& file) {
  lseek(file.get(), 0, SEEK_SET);
  return read_all(file, "a program's output");
}

}  // namespace

Descriptor memory_file(std::string_view bytes) {
  Descriptor file(memfd_create("mlbuild", MFD_CLOEXEC));
  if (!file) {
    throw system_failure("create", "a file in memory");
  }
  if (!bytes.empty()) {
    write_all(file, bytes, "a file in memory");
    lseek(file.get(), 0, SEEK_SET);
  }
  return file;
}

std::string last_lines(std::string_view printed, size_t lines) {
  const std::vector<std::string_view> all = split(printed, '\n');
  Strings last;
  for (size_t i = all.size() - std::min(all.size(), lines); i < all.size(); ++i) {
    last.push_back(printable(all[i].substr(0, all[i].find_last_not_of("\r ") + 1)));
  }
  return join(last, "\n        ");
}

std::string Completion::error_output(size_t lines) const {
  const std::string last = last_lines(trim(err).empty() ? out : err, lines);
  return last.empty() ? fmt::format("exit status {}", status) : last;
}

Program::Program(Invocation invocation)
    : invocation_(std::move(invocation)), out_(memory_file()), err_(memory_file()) {
  Descriptor input = memory_file(invocation_.input);
  if (invocation_.has_stream) {
    std::tie(stream_, input) = make_socket_pair();
  }
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, stream_ ? input.get() : out_.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, err_.get(), STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
  const Strings variables = environment_with(invocation_.variables);
  const int code = posix_spawnp(&process_, invocation_.words.at(0).c_str(), &files, &attributes,
                                pointers_to(invocation_.words).data(), pointers_to(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (code != 0) {
    throw system_failure("run", invocation_.words[0], code);
  }
  // posix_spawn cannot set a limit beforehand. sbatch passes its own on to the job.
  restore_descriptor_limit(process_);
}

Program::~Program() {
  if (process_ > 0) {
    kill(-process_, SIGKILL);
    waitpid(process_, nullptr, 0);
  }
}

Completion Program::wait() {
  constexpr int kLongestPauseMs = 20;
  const double started = steady_seconds();
  int status = 0;
  for (int pause = 1; waitpid(process_, &status, WNOHANG) == 0;
       pause = std::min(pause + 1, kLongestPauseMs)) {
    if (invocation_.interruptible) {
      throw_if_interrupted();
    }
    if (invocation_.timeout > 0 && steady_seconds() > started + invocation_.timeout) {
      throw failure(
          fmt::format("{} gave no answer in {}", invocation_.words[0], duration_text(invocation_.timeout)));
    }
    poll(nullptr, 0, pause);
  }
  process_ = 0;
  return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), whole(out_), whole(err_)};
}

Completion run_program(Invocation invocation) {
  return Program(std::move(invocation)).wait();
}

std::string output_of(Invocation invocation, const std::string& doing) {
  Completion completion = run_program(std::move(invocation));
  if (completion.status != 0) {
    throw failure(doing + " failed:\n        " + completion.error_output());
  }
  return std::move(completion.out);
}

}  // namespace mlbuild
