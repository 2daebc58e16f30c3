#include "exec/watch_filter.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstring>
#include <vector>

#include "exec/kernel.h"

namespace mlbuild {
namespace {

using Kind = WatchedCall::Kind;

#if defined(__x86_64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_X86_64;
#elif defined(__aarch64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
#else
constexpr uint32_t kArchitecture = 0;
#endif

constexpr WatchedCall kCalls[] = {
    {SYS_openat, Kind::Open, 0, 1, 2},
    {SYS_newfstatat, Kind::Lookup, 0, 1, 3},
    {SYS_statx, Kind::Lookup, 0, 1, 2},
    {SYS_faccessat, Kind::Lookup, 0, 1},
    {kernel::kFaccessat2, Kind::Lookup, 0, 1, 3},
    {SYS_readlinkat, Kind::Lookup, 0, 1},
    {SYS_chdir, Kind::Lookup, -1, 0},
    {kernel::kOpenat2, Kind::OpenHow, 0, 1, 2},
    {SYS_execve, Kind::Execute, -1, 0},
    {SYS_execveat, Kind::Execute, 0, 1},
    {SYS_connect, Kind::Connect},
    {SYS_listen, Kind::Listen},
    {SYS_rt_sigaction, Kind::ChildSignal},
#if defined(__x86_64__)
    {SYS_open, Kind::Open, -1, 0, 1},
    {SYS_stat, Kind::Lookup, -1, 0},
    {SYS_lstat, Kind::Lookup, -1, 0},
    {SYS_access, Kind::Lookup, -1, 0},
    {SYS_readlink, Kind::Lookup, -1, 0},
#endif
};

sock_filter load(size_t offset) {
  return {BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<uint32_t>(offset)};
}

sock_filter load_argument(int index) {
  return load(offsetof(seccomp_data, args) + index * sizeof(uint64_t));
}

sock_filter jump(uint16_t test, uint32_t value, size_t if_true, size_t if_false) {
  return {static_cast<uint16_t>(BPF_JMP | test | BPF_K), static_cast<uint8_t>(if_true),
          static_cast<uint8_t>(if_false), value};
}

sock_filter answer(uint32_t action) {
  return {BPF_RET | BPF_K, 0, 0, action};
}

std::vector<sock_filter> decision_for(const WatchedCall& call) {
  const sock_filter notify = answer(kernel::kReturnNotify);
  const sock_filter allow = answer(SECCOMP_RET_ALLOW);
  if (call.kind == Kind::Lookup && call.flags >= 0) {
    // With this flag the call is about a file that is open already.
    return {load_argument(call.flags), jump(BPF_JSET, AT_EMPTY_PATH, 0, 1), allow, notify};
  }
  if (call.kind == Kind::ChildSignal) {
    return {load_argument(0), jump(BPF_JEQ, SIGCHLD, 1, 0), allow, notify};
  }
  return {notify};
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

Descriptor install_watch_filter() {
  if (kArchitecture == 0 || !can_continue_calls()) {
    return {};
  }
  // io_uring opens files without a call to watch. Its users fall back to plain calls when it is absent.
  std::vector<sock_filter> program{load(offsetof(seccomp_data, arch)),
                                   jump(BPF_JEQ, kArchitecture, 1, 0),
                                   answer(SECCOMP_RET_ALLOW),
                                   load(offsetof(seccomp_data, nr)),
                                   jump(BPF_JEQ, kernel::kIoUringSetup, 0, 1),
                                   answer(SECCOMP_RET_ERRNO | ENOSYS)};
  for (const WatchedCall& call : kCalls) {
    const std::vector<sock_filter> decision = decision_for(call);
    program.push_back(jump(BPF_JEQ, call.number, 0, decision.size()));
    program.insert(program.end(), decision.begin(), decision.end());
  }
  program.push_back(answer(SECCOMP_RET_ALLOW));

  const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
  const unsigned flags = kernel::kFilterNewListener | kernel::kFilterSpeculationAllowed;
  long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | kernel::kFilterWaitKillable, &filter);
  if (listener < 0 && errno == EINVAL) {
    listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
  }
  return Descriptor(static_cast<int>(listener));
}

}  // namespace mlbuild
