#include "sandbox/tracing/redirect.h"

#include <sys/uio.h>

#include <array>

#include "sandbox/tracing/host_root.h"

namespace mlbuild {
namespace {

std::optional<int64_t> redirect_open(const Descriptor& listener, uint64_t id, uint64_t flags,
                                     const Descriptor& original) {
  const Descriptor file =
      try_open(HostRoot::path_of(original),
               O_RDONLY | static_cast<int>(flags & (O_DIRECTORY | O_NONBLOCK | O_DIRECT)));
  if (!file) {
    return -errno;
  }
  kernel::AddedDescriptor added{.id = id,
                                .source = static_cast<uint32_t>(file.get()),
                                .new_flags = static_cast<uint32_t>(flags & O_CLOEXEC)};
  const int number = ioctl(listener.get(), kernel::kNotifyAddDescriptor, &added);
  if (number < 0 && (errno == EINVAL || errno == ENOTTY)) {
    return std::nullopt;
  }
  return number < 0 ? -errno : number;
}

int64_t redirect_status(const kernel::Notification& notification, const WatchedCall& call,
                        const Descriptor& original) {
  constexpr size_t kStatxSize = 256;
  const auto& arguments = notification.call.args;
  const bool is_statx = call.number == SYS_statx;
  alignas(struct stat) std::array<char, std::max(kStatxSize, sizeof(struct stat))> answer{};
  if ((is_statx ? syscall(SYS_statx, original.get(), "", AT_EMPTY_PATH, arguments[3], answer.data())
                : syscall(SYS_newfstatat, original.get(), "", answer.data(), AT_EMPTY_PATH)) != 0) {
    return -errno;
  }
  const iovec local{answer.data(), is_statx ? kStatxSize : sizeof(struct stat)};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const iovec remote{reinterpret_cast<void*>(arguments[is_statx ? 4 : call.path + 1]), local.iov_len};
  return process_vm_writev(static_cast<pid_t>(notification.pid), &local, 1, &remote, 1, 0) < 0 ? -errno : 0;
}

}  // namespace

std::optional<int64_t> redirect_call(const Descriptor& listener, const kernel::Notification& notification,
                                     const WatchedCall& call, uint64_t open_flags,
                                     const Descriptor& original) {
  switch (call.kind) {
    case WatchedCall::Kind::Open:
    case WatchedCall::Kind::OpenHow:
      return redirect_open(listener, notification.id, open_flags, original);
    case WatchedCall::Kind::Lookup:
      return redirect_status(notification, call, original);
    case WatchedCall::Kind::Presence: {
      const auto mode = static_cast<int>(notification.call.args[call.path + 1]);
      return access(HostRoot::path_of(original).c_str(), mode) == 0 ? 0 : -errno;
    }
    default:
      return std::nullopt;
  }
}

}  // namespace mlbuild
