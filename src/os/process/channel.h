#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "os/fs/descriptor.h"

namespace mlbuild {

/// One end of a connection between two processes, which carries whole messages and open files.
class Channel {
 public:
  struct Message {
    std::string bytes;
    std::vector<Descriptor> files;
  };

  Channel() = default;
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}
  static std::pair<Channel, Channel> make_pair();

  /// Says whether the other end was still there.
  bool send(std::string_view bytes, const std::vector<int>& files = {}) const;

  /// Waits for a message. Gives nothing once the other end is closed.
  std::optional<Message> receive() const;

  int descriptor() const { return socket_.get(); }
  void close() { socket_.close(); }

 private:
  Descriptor socket_;
};

}  // namespace mlbuild
