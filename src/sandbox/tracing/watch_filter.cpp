#include "sandbox/tracing/watch_filter.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <memory>
#include <thread>

#include "base/error.h"
#include "os/libraries/shared_library.h"
#include "os/process/program.h"
#include "sandbox/kernel.h"
#include "sandbox/preload/unwatched_open.h"

#define SECCOMP(name) MLBUILD_IMPORT(library, seccomp_##name)

namespace mlbuild {
namespace {

using Kind = WatchedCall::Kind;

constexpr WatchedCall kCalls[] = {
    {SYS_openat, Kind::Open, 0, 1, 2},
    {SYS_newfstatat, Kind::Lookup, 0, 1, 3},
    {SYS_statx, Kind::Lookup, 0, 1, 2},
    {SYS_faccessat, Kind::Presence, 0, 1},
    {kernel::kFaccessat2, Kind::Presence, 0, 1, 3},
    {SYS_readlinkat, Kind::ReadLink, 0, 1},
    {SYS_chdir, Kind::Enter, -1, 0},
    {kernel::kOpenat2, Kind::OpenHow, 0, 1, 2},
    {SYS_execve, Kind::Execute, -1, 0},
    {SYS_execveat, Kind::Execute, 0, 1},
    {SYS_read, Kind::ReadInput},
    {SYS_readv, Kind::ReadInput},
    {SYS_connect, Kind::Connect},
    {SYS_bind, Kind::Bind},
    {SYS_listen, Kind::Listen},
    {SYS_rt_sigaction, Kind::ChildSignal},
    {SYS_mkdirat, Kind::Change, 0, 1},
    {SYS_mknodat, Kind::Change, 0, 1},
    {SYS_symlinkat, Kind::Link, 1, 2},
    {SYS_fchmodat, Kind::Alter, 0, 1},
    {SYS_fchownat, Kind::Alter, 0, 1},
    {SYS_utimensat, Kind::Alter, 0, 1},
    {SYS_truncate, Kind::Alter, -1, 0},
    {SYS_unlinkat, Kind::RemoveFolder, 0, 1},
    {SYS_linkat, Kind::Move, 0, 1, -1, 2, 3},
    {SYS_renameat, Kind::Move, 0, 1, -1, 2, 3},
    {SYS_renameat2, Kind::Move, 0, 1, -1, 2, 3},
#if defined(__x86_64__)
    {SYS_creat, Kind::Alter, -1, 0},
    {SYS_mkdir, Kind::Change, -1, 0},
    {SYS_symlink, Kind::Link, -1, 1},
    {SYS_chmod, Kind::Alter, -1, 0},
    {SYS_unlink, Kind::Change, -1, 0},
    {SYS_rmdir, Kind::RemoveFolder, -1, 0},
    {SYS_link, Kind::Move, -1, 0, -1, -1, 1},
    {SYS_rename, Kind::Move, -1, 0, -1, -1, 1},
    {SYS_open, Kind::Open, -1, 0, 1},
    {SYS_stat, Kind::Lookup, -1, 0},
    {SYS_lstat, Kind::Lookup, -1, 0},
    {SYS_access, Kind::Presence, -1, 0},
    {SYS_readlink, Kind::ReadLink, -1, 0},
#endif
};

/// When the call is reported; none for always.
std::vector<scmp_arg_cmp> conditions_for(const WatchedCall& call, bool watches_workspace) {
  const scmp_arg_cmp not_excused{0, SCMP_CMP_NE, static_cast<scmp_datum_t>(kUnwatchedFolder), 0};
  if (call.kind == Kind::Open) {
    std::vector<scmp_arg_cmp> conditions;
    if (call.number == SYS_openat) {
      conditions.push_back(not_excused);
    }
    if (!watches_workspace) {
      // A file that is only written tells the step nothing of the host.
      conditions.push_back({static_cast<unsigned>(call.flags), SCMP_CMP_MASKED_EQ, O_WRONLY, 0});
    }
    return conditions;
  }
  if ((call.kind == Kind::Lookup || call.kind == Kind::Presence) && call.flags >= 0) {
    // With this flag the call is about a file that is open already.
    return {{static_cast<unsigned>(call.flags), SCMP_CMP_MASKED_EQ, AT_EMPTY_PATH, 0}, not_excused};
  }
  if (call.number == kernel::kOpenat2 || call.number == SYS_execveat) {
    return {not_excused};
  }
  if (call.kind == Kind::ReadInput) {
    return {{0, SCMP_CMP_MASKED_EQ, UINT32_MAX, STDIN_FILENO}};
  }
  if (call.kind == Kind::ChildSignal) {
    return {{0, SCMP_CMP_MASKED_EQ, UINT32_MAX, SIGCHLD}};
  }
  return {};
}

/// Letting a watched call go on came with Linux 5.5.
bool can_continue_calls() {
  utsname names{};
  uname(&names);
  return strverscmp(names.release, "5.5") >= 0;
}

}  // namespace

std::span<const WatchedCall> watched_calls() {
  return kCalls;
}

std::string compile_watch_filter(bool watches_workspace, bool watches_input) {
  if (!can_continue_calls()) {
    return {};
  }
  static const SharedLibrary library(MLBUILD_LIBSECCOMP);
  // Otherwise the library probes the kernel, which has its say when the filter is installed.
  constexpr unsigned kLevelWithNotifications = 5;
  SECCOMP(api_set)(kLevelWithNotifications);
  const std::unique_ptr<void, void (*)(void*)> filter(SECCOMP(init)(SCMP_ACT_ALLOW), SECCOMP(release));
  const auto require = [](int result) {
    if (result != 0) {
      throw system_failure("compile", "the filter of system calls", -result);
    }
  };
  require(SECCOMP(attr_set)(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW));
  // io_uring opens files without a call to watch. Its users fall back to plain calls when it is absent.
  require(SECCOMP(rule_add_array)(filter.get(), SCMP_ACT_ERRNO(ENOSYS), kernel::kIoUringSetup, 0, nullptr));
  for (const WatchedCall& call : kCalls) {
    if ((call.kind >= Kind::Change && !watches_workspace) ||
        (call.kind == Kind::ReadInput && !watches_input)) {
      continue;
    }
    const std::vector<scmp_arg_cmp> conditions = conditions_for(call, watches_workspace);
    require(SECCOMP(rule_add_array)(filter.get(), SCMP_ACT_NOTIFY, static_cast<int>(call.number),
                                    conditions.size(), conditions.data()));
  }
  const Descriptor program = memory_file();
  require(SECCOMP(export_bpf)(filter.get(), program.get()));
  lseek(program.get(), 0, SEEK_SET);
  return read_all(program, "the filter of system calls");
}

Descriptor install_watch_filter(const std::string& compiled) {
  if (compiled.empty()) {
    return {};
  }
  std::vector<sock_filter> program(compiled.size() / sizeof(sock_filter));
  std::memcpy(program.data(), compiled.data(), compiled.size());
  // libseccomp could load it too, but before 2.6 not so that a waiting call ignores harmless signals.
  const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
  const unsigned flags = kernel::kFilterNewListener | kernel::kFilterSpeculationAllowed;
  long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | kernel::kFilterWaitKillable, &filter);
  if (listener < 0 && errno == EINVAL) {
    listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
  }
  return Descriptor(static_cast<int>(listener));
}

std::string why_unwatched() {
  const std::string filter = compile_watch_filter(false);
  if (filter.empty()) {
    return "that takes Linux 5.5";
  }
  int refusal = 0;
  // A filter binds only the thread that installs it.
  std::thread([&] {
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    refusal = install_watch_filter(filter) ? 0 : errno;
  }).join();
  if (refusal == EBUSY) {
    return "another program watches this one by seccomp, and the kernel allows only one. On WSL2 that is "
           "mirrored networking: set networkingMode=nat in .wslconfig, and run `wsl --shutdown`";
  }
  return refusal != 0
             ? system_failure("install", "a seccomp listener", refusal).what()
             : "mlbuild may not read a step's memory, as under a container's default seccomp profile";
}

}  // namespace mlbuild
