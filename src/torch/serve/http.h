#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace mlbuild::trainer {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Request {
  std::string method;
  std::string path;
  Headers headers;  ///< Their names are in lower case.
  std::string body;
  /// Whether the client has closed its end since. Any thread may ask.
  std::function<bool()> has_left{};

  /// Empty if it has none.
  std::string_view header(std::string_view name) const;
};

struct Response {
  int status = 200;
  std::string body{};
  std::string type = "application/json";
  Headers headers{};
};

using Reply = std::function<void(Response)>;

/// What a server does with requests. Its functions are called on several threads.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  /// Such a request is answered even when the server has its limit of connections.
  virtual bool is_probe(const Request& request) const = 0;
  /// Sees a request before its body is read. A status other than 200 is the answer.
  virtual Response admit(const Request& request) = 0;
  /// Must reply once, now or later, from any thread.
  virtual void handle(Request request, Reply reply) = 0;
  /// The answer to a request that the server itself refuses.
  virtual Response refusal(int status, const std::string& problem) = 0;
};

struct HttpOptions {
  std::string host;
  int port = 0;  ///< 0 for any that is free.
  size_t most_body_bytes = 0;
  int most_connections = 0;
};

/// HTTP/1.1 on a few threads, however many connections there are. Thread-safe.
class HttpServer {
 public:
  /// The server listens from now on. Throws if it cannot.
  explicit HttpServer(const HttpOptions& options);
  ~HttpServer();

  std::string url() const;
  bool is_on_loopback() const;
  bool is_draining() const;
  int open_connections() const;

  /// Runs `work` at once if no other connection could be kept waiting. Else it runs on a further thread,
  /// which is always the same: libtorch starts a team of threads for each one that calls it.
  void dispatch(std::function<void()> work);

  /// Returns after `drain`, SIGTERM or SIGINT, once the requests that have begun are answered, or time is up.
  /// Gives the number of connections that it gave up on.
  size_t run(HttpHandler& handler, int threads);
  void drain();

 private:
  class State;
  class Connection;

  std::unique_ptr<State> state_;
};

}  // namespace mlbuild::trainer
