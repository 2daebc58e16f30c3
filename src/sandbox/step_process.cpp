#include "sandbox/step_process.h"

#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/path.h"
#include "os/process/channel.h"
#include "os/process/descriptor_limit.h"
#include "sandbox/landlock.h"
#include "sandbox/mounted_folders.h"
#include "sandbox/preload/unwatched_open.h"
#include "sandbox/tracing/watch_filter.h"

namespace mlbuild {
namespace {

constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

/// Root keeps the right to read others' files, and loses the right to write past a read-only mode or mount.
void drop_privileges() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> held{};
  syscall(SYS_capget, &header, held.data());
  const uint32_t kept = geteuid() == 0 ? held[0].permitted & (1U << CAP_DAC_READ_SEARCH) : 0;
  held = {{{kept, kept, 0}, {}}};
  syscall(SYS_capset, &header, held.data());
  // This also keeps exec from giving root its capabilities back.
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

void reset_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXFSZ, SIGTSTP, SIGTTIN, SIGTTOU}) {
    signal(number, SIG_DFL);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

/// Runs in the step's own process. Tells the supervisor its listener, or what went wrong.
bool confine(const SandboxSpec& spec, std::array<int, 3> streams, const std::string& output,
             const Channel& supervisor) {
  try {
    for (int number = 0; number < std::ssize(streams); ++number) {
      dup2(streams[number], number);
    }
    if (chdir(spec.working_folder.c_str()) != 0) {
      throw system_failure("enter", spec.working_folder);
    }
    if (!spec.interactive) {
      setpgid(0, 0);  // So that a script's `kill 0` stays among its own processes.
    }
    umask(022);
    reset_signals();
    drop_privileges();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (spec.isolation == Isolation::Landlock) {
      apply_landlock(spec);
    }
    if (!output.empty()) {
      dup2(open_file(output, O_WRONLY | O_CREAT | O_TRUNC).get(), STDOUT_FILENO);
    }
    const Descriptor listener = install_watch_filter(spec.watch_filter);
    if (!listener && !spec.network && spec.peers == Peers::None && !spec.is_in_network_namespace) {
      deny_tcp_connections();
    }
    supervisor.send("", listener ? std::vector{listener.get()} : std::vector<int>());
  } catch (const std::exception& error) {
    supervisor.send(error.what());
    return false;
  }
  // No sooner: the limit also bounds the descriptors that all of the user's processes have on their way.
  restore_descriptor_limit();
  return true;
}

/// Throws what the child says went wrong.
StepProcess hear_from(pid_t child, const Channel& channel) {
  std::optional<Channel::Message> message = channel.receive();
  if (!message || !message->bytes.empty()) {
    throw failure(message ? message->bytes : "the step's process died as it started");
  }
  return {child, message->files.empty() ? Descriptor() : std::move(message->files[0])};
}

/// The first program of that name on the step's PATH. Empty if the working folder has a say.
std::string find_program(const std::string& name, const Strings& environment, TraceWriter& trace) {
  const auto path = std::ranges::find_if(
      environment, [](const std::string& variable) { return variable.starts_with("PATH="); });
  if (name.starts_with('/')) {
    trace.use_program(name);
    return name;
  }
  if (name.empty() || contains(name, "/") || path == environment.end() || contains(*path, "::") ||
      contains(*path, "=:")) {
    return {};
  }
  for (const std::string_view folder : split(std::string_view(*path).substr(path->find('=') + 1), ':')) {
    if (!folder.starts_with('/')) {
      break;
    }
    const std::string program = join_path(folder, name);
    trace.use_program(program);
    if (status_of(program).exists()) {
      return program;
    }
  }
  return {};
}

struct DirectStart {
  const SandboxSpec& spec;
  std::array<int, 3> streams;
  std::string output;
  std::string program;
  std::vector<char*> words;
  std::vector<char*> environment;
  Channel supervisor;
  volatile bool has_failed = false;

  /// Until the program starts, this has the supervisor's memory, and the supervisor sleeps. So the call that
  /// starts it must not wait for the tracer.
  [[noreturn, gnu::noinline]] void become_step() noexcept {
    if (confine(spec, streams, output, supervisor)) {
      syscall(SYS_execveat, kUnwatchedFolder, program.c_str(), words.data(), environment.data(), 0);
    }
    has_failed = true;
    _exit(kCannotRun);
  }

  [[gnu::noinline]] pid_t run() {
    // posix_spawn cannot confine the child before it starts the program.
    // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork,bugprone-unsafe-functions)
    const pid_t child = vfork();
    if (child == 0) {
      become_step();  // NOLINT(clang-analyzer-unix.Vfork)
    }
    return child;
  }
};

/// Spares a step the copy of this process and, if its command is plain, the shell. Gives nothing if anything
/// is unusual: the other way then deals with it, or names the cause.
std::optional<StepProcess> start_directly(const SandboxSpec& spec, std::array<int, 3> streams,
                                          Strings environment, TraceWriter& trace) {
  // The tracer would not see another file being opened.
  const bool is_plain =
      !spec.plain.words.empty() &&
      (spec.plain.output.empty() || is_within(normal_path(spec.plain.output), spec.output_tree));
  const Strings& words = is_plain ? spec.plain.words : spec.command;
  const std::string program = find_program(words.at(0), environment, trace);
  if (program.empty()) {
    return std::nullopt;
  }
  if (is_plain) {
    environment.insert(environment.end(), {"PWD=" + spec.working_folder, "SHLVL=0", "_=" + program});
  }
  auto [ours, theirs] = Channel::make_pair();
  DirectStart start{spec,
                    streams,
                    is_plain ? spec.plain.output : "",
                    program,
                    pointers_to(words),
                    pointers_to(environment),
                    std::move(theirs)};
  const pid_t child = start.run();
  start.supervisor.close();
  if (child < 0) {
    return std::nullopt;
  }
  if (start.has_failed) {
    waitpid(child, nullptr, 0);
    return std::nullopt;
  }
  trace.begin_program(child);
  return hear_from(child, ours);
}

}  // namespace

StepProcess start_step_process(const SandboxSpec& spec, std::array<int, 3> streams, TraceWriter& trace) {
  const Strings variables = environment_with_preload(spec);
  if (std::optional<StepProcess> step =
          spec.interactive ? std::nullopt : start_directly(spec, streams, variables, trace)) {
    return std::move(*step);
  }
  auto [ours, theirs] = Channel::make_pair();
  const pid_t child = fork();
  if (child < 0) {
    throw system_failure("start", "the step");
  }
  if (child > 0) {
    theirs.close();
    return hear_from(child, ours);
  }
  if (!confine(spec, streams, "", theirs)) {
    _exit(kCannotRun);
  }
  std::vector<char*> environment = pointers_to(variables);
  environ = environment.data();
  execvp(spec.command.at(0).c_str(), pointers_to(spec.command).data());
  const int code = errno;
  fputs(fmt::format("{}\n", system_failure("run", spec.command[0], code).what()).c_str(), stderr);
  _exit(code == ENOENT ? kNotFound : kCannotRun);
}

}  // namespace mlbuild
