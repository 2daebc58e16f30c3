#include "os/net/sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

void set(const Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof(value));
}

Descriptor kept_alive(Descriptor socket) {
  set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set(socket, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

std::pair<std::string, std::string> name_of(const Descriptor& socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof(address);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (getsockname(socket.get(), generic, &size) != 0 ||
      getnameinfo(generic, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    throw system_failure("name", "a socket");
  }
  return {host.data(), port.data()};
}

/// The first socket for which `use` works.
Descriptor first_socket(const char* host, int port, int family,
                        const std::function<bool(const Descriptor&, const addrinfo&)>& use) {
  const addrinfo wanted{.ai_flags = AI_PASSIVE, .ai_family = family, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host, std::to_string(port).c_str(), &wanted, &found) != 0) {
    return {};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    if (Descriptor made(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
        made && use(made, *address)) {
      return made;
    }
  }
  return {};
}

Descriptor bound_to(int port) {
  for (const int family : {AF_INET6, AF_INET}) {
    if (Descriptor bound =
            first_socket(nullptr, port, family, [](const Descriptor& made, const addrinfo& to) {
              set(made, IPPROTO_IPV6, IPV6_V6ONLY, 0);
              return bind(made.get(), to.ai_addr, to.ai_addrlen) == 0;
            })) {
      return bound;
    }
  }
  throw system_failure("take", "port " + std::to_string(port));
}

}  // namespace

std::pair<Descriptor, Descriptor> make_socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw system_failure("create", "a socket");
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Descriptor listen_on(int port) {
  Descriptor listening = bound_to(port);
  if (listen(listening.get(), SOMAXCONN) != 0) {
    throw system_failure("listen on", "port " + std::to_string(port));
  }
  return listening;
}

int free_port() {
  return port_of(bound_to(0));
}

Descriptor accept_from(const Descriptor& listening) {
  return kept_alive(Descriptor(accept4(listening.get(), nullptr, nullptr, SOCK_CLOEXEC)));
}

Descriptor connect_to(const std::string& host, int port) {
  return kept_alive(
      first_socket(host.c_str(), port, AF_UNSPEC, [](const Descriptor& made, const addrinfo& to) {
        set(made, IPPROTO_TCP, TCP_SYNCNT, 2);
        return connect(made.get(), to.ai_addr, to.ai_addrlen) == 0;
      }));
}

int port_of(const Descriptor& socket) {
  return std::stoi(name_of(socket).second);
}

std::string address_of(const Descriptor& socket) {
  constexpr std::string_view kMapped = "::ffff:";
  const std::string address = name_of(socket).first;
  return address.substr(address.starts_with(kMapped) ? kMapped.size() : 0);
}

bool send_all(const Descriptor& stream, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(stream.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) {
      return false;
    }
    bytes.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return true;
}

bool is_readable(const Descriptor& stream, double seconds) {
  pollfd watched{stream.get(), POLLIN, 0};
  return poll(&watched, 1, static_cast<int>(seconds * 1000)) > 0;
}

std::vector<TcpListener> tcp_listeners() {
  constexpr size_t kAddressColumn = 1;
  constexpr size_t kStateColumn = 3;
  constexpr size_t kInodeColumn = 9;
  std::vector<TcpListener> listeners;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    const std::string text = try_read_file(table).value_or("");
    for (const std::string_view line : split(text, '\n')) {
      const std::vector<std::string_view> columns = split(line, ' ');
      if (columns.size() > kInodeColumn && columns[kStateColumn] == "0A") {
        const std::string port(columns[kAddressColumn].substr(columns[kAddressColumn].find(':') + 1));
        listeners.push_back({static_cast<uint16_t>(std::stoi(port, nullptr, 16)),
                             "socket:[" + std::string(columns[kInodeColumn]) + "]"});
      }
    }
  }
  return listeners;
}

}  // namespace mlbuild
