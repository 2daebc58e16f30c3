#include "sandbox/tracing/tracer.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include <sys/syscall.h>
#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstring>

#include "base/clock.h"
#include "base/path.h"
#include "os/net/sockets.h"
#include "sandbox/tracing/path_lookup.h"
#include "sandbox/tracing/redirect.h"

namespace mlbuild {
namespace {

using Kind = WatchedCall::Kind;

iovec remote_range(uint64_t address, size_t size) {
  return {reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
}

bool read_memory(pid_t process, uint64_t address, void* into, size_t size) {
  const iovec local{into, size};
  const iovec remote = remote_range(address, size);
  return process_vm_readv(process, &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

std::optional<std::string> read_string(pid_t process, uint64_t address) {
  // Reads stop at the end of a page, since the next may not be mapped.
  constexpr size_t kSmallestPage = 4096;
  constexpr size_t kPiece = 512;
  std::string text;
  while (text.size() < PATH_MAX) {
    std::array<char, kPiece> piece;
    const size_t size = std::min(kPiece, kSmallestPage - (address + text.size()) % kSmallestPage);
    if (!read_memory(process, address + text.size(), piece.data(), size)) {
      return std::nullopt;
    }
    const size_t length = strnlen(piece.data(), size);
    text.append(piece.data(), length);
    if (length < size) {
      break;
    }
  }
  return text;
}

/// A signal that comes while a call waits for the tracer makes it fail with EINTR, unless the handler
/// asks for restarts. Shells such as dash do not, and do not expect that of stat when a child ends.
void restart_calls_after_child_signal(const kernel::Notification& notification) {
  const uint64_t action = notification.call.args[1];
  const uint64_t address = action + sizeof(void*);
  const auto process = static_cast<pid_t>(notification.pid);
  uint64_t flags = 0;
  if (action != 0 && read_memory(process, address, &flags, sizeof(flags)) && (flags & SA_RESTART) == 0) {
    flags |= SA_RESTART;
    const iovec local{&flags, sizeof(flags)};
    const iovec remote = remote_range(address, sizeof(flags));
    process_vm_writev(process, &local, 1, &remote, 1, 0);
  }
}

std::string descriptor_path(uint32_t process, int descriptor) {
  return read_link(descriptor == AT_FDCWD ? fmt::format("/proc/{}/cwd", process)
                                          : fmt::format("/proc/{}/fd/{}", process, descriptor));
}

bool follows_links(const kernel::Notification& notification, const WatchedCall& call, uint64_t open_flags) {
#if defined(SYS_lstat)
  if (call.number == SYS_lstat) {
    return false;
  }
#endif
  const bool has_flags = (call.kind == Kind::Lookup || call.kind == Kind::Presence) && call.flags >= 0;
  return call.kind != Kind::ReadLink && (open_flags & O_NOFOLLOW) == 0 &&
         (!has_flags || (notification.call.args[call.flags] & AT_SYMLINK_NOFOLLOW) == 0);
}

std::string program_name(const kernel::Notification& notification) {
  return std::string(file_name(read_link(fmt::format("/proc/{}/exe", notification.pid))));
}

bool is_loopback(const sockaddr_in6& address) {
  if (address.sin6_family == AF_INET) {
    const uint32_t host = ntohl(reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr);
    return host >> 24 == IN_LOOPBACKNET || host == INADDR_ANY;
  }
  const in6_addr& host = address.sin6_addr;
  return IN6_IS_ADDR_LOOPBACK(&host) || IN6_IS_ADDR_UNSPECIFIED(&host) ||
         (IN6_IS_ADDR_V4MAPPED(&host) && host.s6_addr[12] == IN_LOOPBACKNET);
}

/// The address that `connect` or `bind` was given, if it is one of the Internet.
std::optional<sockaddr_in6> internet_address(const kernel::Notification& notification) {
  sockaddr_in6 address{};
  const size_t size = std::min<size_t>(sizeof(address), static_cast<socklen_t>(notification.call.args[2]));
  if (!read_memory(static_cast<pid_t>(notification.pid), notification.call.args[1], &address, size) ||
      (address.sin6_family != AF_INET && address.sin6_family != AF_INET6)) {
    return std::nullopt;
  }
  return address;
}

bool is_of_this_machine(sockaddr_in6 address) {
  address.sin6_port = 0;
  const Descriptor probe(socket(address.sin6_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
}

/// To connect such a socket sends nothing. Programs do it to learn their own address, or to sort others.
bool is_for_datagrams(const kernel::Notification& notification) {
  const std::string socket =
      fmt::format("/proc/{}/fd/{}", notification.pid, static_cast<int>(notification.call.args[0]));
  std::array<char, 32> protocol{};
  getxattr(socket.c_str(), "system.sockprotoname", protocol.data(), protocol.size() - 1);
  return std::string_view(protocol.data()).starts_with("UDP");
}

std::string address_text(const sockaddr_in6& address) {
  std::array<char, INET6_ADDRSTRLEN> host{};
  const void* bytes = &address.sin6_addr;
  if (address.sin6_family == AF_INET) {
    bytes = &reinterpret_cast<const sockaddr_in&>(address).sin_addr;
  }
  inet_ntop(address.sin6_family, bytes, host.data(), host.size());
  return fmt::format("{}:{}", host.data(), ntohs(address.sin6_port));
}

}  // namespace

Tracer::Tracer(const SandboxSpec& spec, Descriptor listener, TraceWriter& writer)
    : spec_(spec), listener_(std::move(listener)), writer_(writer), started_at_(steady_seconds()) {
  ioctl(listener_.get(), kernel::kNotifySetFlags, kernel::kNotifyWakeOnSameCpu);
}

void Tracer::answer_one() {
  kernel::Notification notification{};
  if (ioctl(listener_.get(), kernel::kNotifyReceive, &notification) != 0) {
    return;  // The caller was killed or interrupted meanwhile.
  }
  const WatchedCall call = *std::ranges::find(watched_calls(), notification.call.nr, &WatchedCall::number);
  std::optional<int64_t> answer;  // Without one, the call goes on.
  if (call.kind == Kind::Connect) {
    const int error = inspect_connect(notification);
    answer = error != 0 ? std::optional(-error) : std::nullopt;
  } else if (call.kind == Kind::ReadInput) {
    if (descriptor_path(notification.pid, STDIN_FILENO).starts_with("/memfd:")) {
      writer_.refuse({Refusal::Kind::ReadsInput});
    }
  } else if (call.kind == Kind::ChildSignal) {
    restart_calls_after_child_signal(notification);
  } else if (call.kind == Kind::Bind) {
    if (const std::optional<sockaddr_in6> address = internet_address(notification)) {
      writer_.network(fmt::format("binds\t{}", ntohs(address->sin6_port)));
    }
  } else if (call.kind == Kind::Listen) {
    listening_sockets_.insert(descriptor_path(notification.pid, static_cast<int>(notification.call.args[0])));
    writer_.network("listens");
  } else if (call.kind >= Kind::Change) {
    inspect_change(notification, call);
  } else {
    answer = inspect_path(notification, call);
  }
  if (writer_.refusal()) {
    return;  // The call waits until the step is ended.
  }
  kernel::Response response{notification.id, std::max<int64_t>(answer.value_or(0), 0),
                            static_cast<int32_t>(std::min<int64_t>(answer.value_or(0), 0)),
                            answer ? 0 : kernel::kResponseContinue};
  ioctl(listener_.get(), kernel::kNotifySend, &response);
}

bool Tracer::finish() {
  if (has_made_links_) {
    writer_.follow_links_in_outputs();
  }
  writer_.flush();
  return complete_;
}

std::string Tracer::path_of(const kernel::Notification& notification, int folder, int path) {
  const auto& arguments = notification.call.args;
  std::optional<std::string> text = read_string(static_cast<pid_t>(notification.pid), arguments[path]);
  if (!text) {
    // A bad address fails the call, and a dead process makes none. Anything else leaves a gap.
    complete_ = complete_ && (errno == EFAULT || errno == ESRCH);
    return {};
  }
  if (!text->starts_with('/')) {
    text = join_path(
        descriptor_path(notification.pid, folder < 0 ? AT_FDCWD : static_cast<int>(arguments[folder])),
        *text);
  }
  // These would otherwise be this process's.
  for (const auto& [own, part] :
       {std::pair("/proc/self/", ""), {"/proc/thread-self/", ""}, {"/dev/fd/", "fd/"}}) {
    if (text->starts_with(own)) {
      text->replace(0, std::strlen(own), fmt::format("/proc/{}/{}", notification.pid, part));
    }
  }
  return text->starts_with('/') ? *text : "";
}

void Tracer::inspect_change(const kernel::Notification& notification, const WatchedCall& call) {
  has_made_links_ = has_made_links_ || call.kind == Kind::Link;
  const Access::Kind kind = call.kind == Kind::Move           ? Access::Kind::Tree
                            : call.kind == Kind::RemoveFolder ? Access::Kind::Listing
                                                              : Access::Kind::Lookup;
  const Intent intent = call.kind == Kind::Move           ? Intent::Move
                        : call.kind == Kind::Alter        ? Intent::Modify
                        : call.kind == Kind::RemoveFolder ? Intent::Remove
                                                          : Intent::Create;
  if (const std::string path = path_of(notification, call.folder, call.path); !path.empty()) {
    writer_.change(path, kind, intent);
  }
  if (const std::string path =
          call.second_path < 0 ? "" : path_of(notification, call.second_folder, call.second_path);
      !path.empty()) {
    writer_.change(path, kind, Intent::Remove);
  }
}

std::optional<int64_t> Tracer::inspect_path(const kernel::Notification& notification,
                                            const WatchedCall& call) {
  const auto& arguments = notification.call.args;
  const std::string path = path_of(notification, call.folder, call.path);
  if (path.empty()) {
    return {};
  }
  if (call.kind == Kind::Execute) {
    writer_.execute(path, notification.pid);
    return {};
  }
  uint64_t flags = call.kind == Kind::Open ? arguments[call.flags] : O_PATH;
  if (call.kind == Kind::OpenHow) {
    read_memory(static_cast<pid_t>(notification.pid), arguments[call.flags], &flags, sizeof(flags));
  }
  const bool writes = (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != O_RDONLY;
  const bool follows = follows_links(notification, call, flags);
  if (const std::optional<Descriptor> original =
          call.kind == Kind::Enter ? std::nullopt
                                   : writer_.original_for_git(path, follows, notification.pid)) {
    return writes      ? -EROFS
           : *original ? redirect_call(listener_, notification, call, flags, *original)
                       : -ENOENT;
  }
  if (!spec_.mounted_folders.empty()) {
    look_ahead((flags & O_DIRECTORY) != 0 ? normal_path(path) : "");
  }
  if (writes && !spec_.watched_tree.empty()) {
    const bool makes_new = (flags & O_EXCL) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
    const bool empties = (flags & O_TRUNC) != 0 && !makes_new;
    // Unless the call works whatever is there, that matters.
    if (!empties || (flags & O_CREAT) == 0) {
      writer_.change(path, Access::Kind::Lookup, empties || makes_new ? Intent::Create : Intent::Modify);
    }
    if (empties) {
      writer_.change(path, Access::Kind::Lookup, Intent::Overwrite);
    }
  }
  if ((flags & O_ACCMODE) == O_WRONLY) {
    return {};
  }
  // SQLite opens a database's folder only to sync it, and the step's own may stand for a busy one of the
  // host's. `find` opens the working folder only to come back to it.
  const bool never_lists =
      (flags & O_DIRECTORY) == 0 && (path == spec_.top() || path == "/tmp" ||
                                     (path.ends_with("/.") && program_name(notification) == "find"));
  using Use = TraceWriter::Use;
  const Use how = call.kind == Kind::Presence || call.kind == Kind::ReadLink ? Use::Presence
                  : (flags & O_PATH) != 0 || never_lists                     ? Use::Status
                  : (flags & O_CREAT) != 0                                   ? Use::Create
                                                                             : Use::Open;
  const Descriptor original = writer_.use(path, how, notification.pid, follows);
  if (!original || writes) {
    return {};
  }
  const std::optional<int64_t> answer = redirect_call(listener_, notification, call, flags, original);
  if (!answer && how == Use::Open) {
    writer_.use(path, Use::Execute, notification.pid);  // Before Linux 5.9 it takes a copy.
  }
  return answer;
}

/// A step that takes long to start, as with `import torch`, leaves a processor free meanwhile.
void Tracer::look_ahead(const std::string& listed) {
  constexpr double kSlowStartSeconds = 0.1;
  const bool is_mounted = is_within_any(listed, spec_.mounted_folders);
  if (!look_ahead_ && (is_mounted || steady_seconds() > started_at_ + kSlowStartSeconds)) {
    look_ahead_.emplace(spec_.mounted_folders);
  }
  if (is_mounted) {
    look_ahead_->add_listed(listed);
  }
}

int Tracer::inspect_connect(const kernel::Notification& notification) {
  constexpr uint16_t kNameServerPort = 53;
  const std::optional<sockaddr_in6> found = internet_address(notification);
  if (!found) {
    return 0;
  }
  const sockaddr_in6& address = *found;
  const uint16_t port = ntohs(address.sin6_port);
  const bool is_local = is_loopback(address) || is_of_this_machine(address);
  if (is_local && (port == 0 || spec_.peers != Peers::None || listens_on(port))) {
    return 0;
  }
  if (program_name(notification) == "wandb-core") {
    writer_.network("tracker");
  } else if (port == kNameServerPort) {
    writer_.connection("lookup", notification.pid);
  } else if (!is_for_datagrams(notification)) {
    writer_.connection(is_local ? fmt::format("local\t{}", port) : "other\t" + address_text(address),
                       notification.pid);
  }
  if (spec_.network || spec_.is_in_network_namespace) {
    return 0;
  }
  // Without a network of its own, the step is given the answers that one would give.
  return is_local ? ECONNREFUSED : ENETUNREACH;
}

bool Tracer::listens_on(uint16_t port) const {
  return !listening_sockets_.empty() &&
         std::ranges::any_of(tcp_listeners(), [&](const TcpListener& listener) {
           return listener.port == port && listening_sockets_.contains(listener.link);
         });
}

}  // namespace mlbuild
