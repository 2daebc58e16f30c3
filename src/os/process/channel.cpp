#include "os/process/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "os/net/sockets.h"

namespace mlbuild {
namespace {

constexpr size_t kMostFiles = 8;

/// A message's size, which the descriptors travel with.
struct Envelope {
  Envelope() = default;
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;

  uint64_t size = 0;
  iovec part{&size, sizeof(size)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostFiles * sizeof(int))> control{};
  msghdr header{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

}  // namespace

std::pair<Channel, Channel> Channel::make_pair() {
  auto [first, second] = make_socket_pair();
  return {Channel(std::move(first)), Channel(std::move(second))};
}

bool Channel::send(std::string_view bytes, const std::vector<int>& files) const {
  Envelope envelope;
  envelope.size = bytes.size();
  if (files.empty()) {
    envelope.header.msg_controllen = 0;
  } else {
    const size_t size = files.size() * sizeof(int);
    envelope.header.msg_controllen = CMSG_SPACE(size);
    cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(size);
    std::memcpy(CMSG_DATA(rights), files.data(), size);
  }
  return TEMP_FAILURE_RETRY(sendmsg(socket_.get(), &envelope.header, MSG_NOSIGNAL)) > 0 &&
         send_all(socket_, bytes);
}

std::optional<Channel::Message> Channel::receive() const {
  Envelope envelope;
  if (TEMP_FAILURE_RETRY(recvmsg(socket_.get(), &envelope.header, MSG_CMSG_CLOEXEC | MSG_WAITALL)) !=
      sizeof(envelope.size)) {
    return std::nullopt;
  }
  Message message;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
    for (size_t at = 0; at < rights->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
      int file = -1;
      std::memcpy(&file, CMSG_DATA(rights) + at, sizeof(int));
      message.files.emplace_back(file);
    }
  }
  message.bytes.resize(envelope.size);
  if (!read_exactly(socket_.get(), message.bytes.data(), envelope.size)) {
    return std::nullopt;
  }
  return message;
}

}  // namespace mlbuild
