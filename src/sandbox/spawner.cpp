#include "sandbox/spawner.h"

#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/encoding.h"
#include "base/error.h"
#include "base/units.h"
#include "os/fs/files.h"
#include "os/process/descriptor_limit.h"
#include "sandbox/supervisor.h"

namespace mlbuild {
namespace {

constexpr std::string_view kMakeLoopback = "make a loopback";

pid_t fork_into(unsigned long namespaces) {
  return static_cast<pid_t>(syscall(SYS_clone, namespaces | SIGCHLD, nullptr, nullptr, nullptr, nullptr));
}

void start_supervisor(Channel::Message request, Channel& requests) {
  const SandboxSpec spec = decode<SandboxSpec>(request.bytes).value();
  const bool isolates = spec.isolation == Isolation::Namespaces;
  std::optional<Identity> identity;
  // Root does without a user namespace if it can, as inside one it could not read other users' files.
  pid_t supervisor = !isolates ? fork() : geteuid() == 0 ? fork_into(CLONE_NEWPID) : -1;
  if (isolates && supervisor < 0) {
    identity = Identity{geteuid(), getegid()};
    supervisor = fork_into(CLONE_NEWUSER | CLONE_NEWPID);
  }
  if (supervisor == 0) {
    requests.close();
    supervise_steps(spec, std::move(request.files), identity);
    _exit(0);
  }
  if (supervisor < 0) {
    const bool denied = isolates && errno != EAGAIN && errno != ENOMEM;
    const SandboxExit exit{system_failure("create", isolates ? "namespaces" : "a process").what(), denied};
    Channel(std::move(request.files[kControlFile])).send(encode(exit));
  }
}

/// The request's last files are the loopback's. A process cannot leave it again, so this takes a child.
void start_supervisor_on_loopback(Channel::Message request, Channel& requests) {
  if (fork() != 0) {
    return;
  }
  for (size_t i = kSupervisorFileCount; i < request.files.size(); ++i) {
    if (setns(request.files[i].get(), 0) != 0) {
      Channel(std::move(request.files[kControlFile]))
          .send(encode(SandboxExit{system_failure("enter", "the nodes' network").what()}));
      _exit(0);
    }
  }
  request.files.resize(kSupervisorFileCount);
  start_supervisor(std::move(request), requests);
  _exit(0);
}

void send_loopback(const Channel& asker) {
  if (fork() != 0) {
    return;
  }
  try {
    Loopback loopback;
    const Identity identity{geteuid(), getegid()};
    if (identity.user != 0 || unshare(CLONE_NEWUTS) != 0) {
      if (unshare(CLONE_NEWUSER) != 0) {
        _exit(0);
      }
      map_identity(identity);
      loopback.push_back(open_file("/proc/self/ns/user", O_RDONLY));
    }
    if (!enter_own_network()) {
      _exit(0);
    }
    loopback.push_back(open_file("/proc/self/ns/net", O_RDONLY));
    asker.send("loopback", transformed(loopback, &Descriptor::get));
  } catch (const Error&) {
    _exit(1);
  }
  _exit(0);
}

/// Lets go of all that the caller passed down: a step must not inherit it, nor keep a pipe open.
void close_inherited(int kept) {
  const Descriptor null = open_file("/dev/null", O_RDWR);
  for (const FolderEntry& entry : list_folder("/proc/self/fd")) {
    const auto number = static_cast<int>(parse_number(entry.name).value_or(kept));
    if (number == kept || number == null.get()) {
      continue;
    }
    if (number <= STDERR_FILENO) {
      dup2(null.get(), number);
    } else {
      close(number);
    }
  }
}

[[noreturn]] void serve(Channel requests) noexcept {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGCHLD}) {
    signal(number, SIG_IGN);
  }
  close_inherited(requests.descriptor());
  while (std::optional<Channel::Message> request = requests.receive()) {
    if (request->files.size() == kSupervisorFileCount) {
      start_supervisor(std::move(*request), requests);
    } else if (request->files.size() > kSupervisorFileCount) {
      start_supervisor_on_loopback(std::move(*request), requests);
    } else if (request->bytes == kMakeLoopback && request->files.size() == 1) {
      send_loopback(Channel(std::move(request->files[0])));
    }
  }
  _exit(0);
}

}  // namespace

Sandbox::~Sandbox() {
  if (control_.descriptor() >= 0) {
    tell(kKill);
    wait();
  }
}

SandboxExit Sandbox::wait() {
  SandboxExit exit = hear();
  return exit.is_last() ? exit : wait();
}

SandboxExit Sandbox::hear() {
  const std::optional<Channel::Message> message = control_.receive();
  SandboxExit exit = decode<SandboxExit>(message ? message->bytes : "")
                         .value_or(SandboxExit{"the step's sandbox was killed"});
  if (!exit.is_last()) {
    return exit;
  }
  if (exit.supervisor_waits) {
    const std::lock_guard lock(spawner_.mutex_);
    spawner_.waiting_supervisors_.push_back(std::move(control_));
  }
  control_.close();
  return exit;
}

Spawner::Spawner() {
  raise_descriptor_limit();
  auto [ours, theirs] = Channel::make_pair();
  process_ = fork();
  if (process_ < 0) {
    throw system_failure("create", "a process");
  }
  if (process_ == 0) {
    ours.close();
    serve(std::move(theirs));
  }
  requests_ = std::move(ours);
}

Spawner::~Spawner() {
  requests_.close();
  waitpid(process_, nullptr, 0);
}

Loopback Spawner::make_loopback() {
  auto [ours, theirs] = Channel::make_pair();
  const std::lock_guard lock(mutex_);
  requests_.send(kMakeLoopback, {theirs.descriptor()});
  theirs.close();
  std::optional<Channel::Message> answer = ours.receive();
  return answer ? std::move(answer->files) : Loopback();
}

Sandbox Spawner::start(SandboxSpec spec, const StepFiles& files, const Loopback* loopback) {
  if (spec.refuses_input) {
    spec.watch_filter = compile_watch_filter(true, true);
  } else if (!spec.watched_tree.empty()) {
    spec.watch_filter = workspace_filter_.get();
  } else if (!spec.interactive) {
    spec.watch_filter = host_filter_.get();
  }
  spec.is_in_network_namespace =
      spec.isolation == Isolation::Namespaces && loopback != nullptr && !loopback->empty();
  const std::string request = encode(spec);
  const std::lock_guard lock(mutex_);
  while (spec.has_own_network() && !spec.interactive && !waiting_supervisors_.empty()) {
    Channel supervisor = std::move(waiting_supervisors_.front());
    waiting_supervisors_.erase(waiting_supervisors_.begin());
    if (supervisor.send(request, {files.input, files.output, files.error, files.trace})) {
      return {*this, std::move(supervisor)};
    }
  }
  auto [ours, theirs] = Channel::make_pair();
  std::vector<int> sent{files.input, files.output, files.error, files.trace, theirs.descriptor()};
  if (spec.is_in_network_namespace) {
    std::ranges::transform(*loopback, std::back_inserter(sent), &Descriptor::get);
  }
  if (!requests_.send(request, sent)) {
    throw failure("the process that starts steps is gone");
  }
  return {*this, std::move(ours)};
}

}  // namespace mlbuild
