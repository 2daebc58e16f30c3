#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "os/fs/descriptor.h"

// Streams between processes, on this machine or over TCP.
namespace mlbuild {

std::pair<Descriptor, Descriptor> make_socket_pair();

/// On all of this machine's addresses. Port 0 is any that is free.
Descriptor listen_on(int port);

/// A port that nothing here listens on at the moment.
int free_port();

/// Accepting and connecting give an empty descriptor on failure. A peer that has vanished is noticed within
/// about a minute.
Descriptor accept_from(const Descriptor& listening);
Descriptor connect_to(const std::string& host, int port);

/// Of this end.
int port_of(const Descriptor& socket);
std::string address_of(const Descriptor& socket);

/// Says whether the other end took it all.
bool send_all(const Descriptor& stream, std::string_view bytes);

/// Waits up to that long until reading would not block.
bool is_readable(const Descriptor& stream, double seconds);

struct TcpListener {
  uint16_t port = 0;
  std::string link;  ///< What a descriptor of it leads to in /proc.
};

/// The listeners of all processes in this network.
std::vector<TcpListener> tcp_listeners();

}  // namespace mlbuild
