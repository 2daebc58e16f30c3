#include "serve/http.h"

#include <poll.h>
#include <sys/resource.h>

#include <utility>  // Boost 1.74 needs it first.

#include <boost/asio/dispatch.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>

#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Tcp = asio::ip::tcp;
using Clock = std::chrono::steady_clock;
using Fault = boost::system::error_code;
using Strand = asio::strand<asio::io_context::executor_type>;
using Socket = asio::basic_stream_socket<Tcp, Strand>;
using namespace std::chrono_literals;

// docs/reference/serving.md states these.
constexpr auto kIdleTime = 60s;
constexpr auto kTransferTime = 30s;
constexpr auto kDrainTime = 25s;

constexpr auto kTick = 100ms;
/// For a client that has already sent its next request, or is still sending one that was refused.
constexpr auto kGraceTime = 500ms;
/// A lone client's next request often comes sooner than a thread could fall asleep and be woken.
constexpr auto kWakefulTime = 100us;
constexpr auto kLingerTime = 2s;
constexpr size_t kReadSize = 16384;

/// Takes turns until the context stops. What a turn throws loses only the connection that it happened to.
template <typename Turn>
void keep_running(const asio::io_context& context, const Turn& turn) {
  while (!context.stopped()) {
    try {
      turn();
    } catch (const std::exception& error) {
      fmt::print(stderr, "error: {}\n", error.what());
    }
  }
}

}  // namespace

std::string_view Request::header(std::string_view name) const {
  const auto found = std::ranges::find(headers, name, &Headers::value_type::first);
  return found == headers.end() ? std::string_view() : found->second;
}

class HttpServer::State {
 public:
  void accept();
  /// Ends the connections whose time is up. One timer for all costs less than one for each request.
  void tick();
  /// The life of the thread with that index.
  void work(int index);
  void drain() {
    Clock::time_point never = Clock::time_point::max();
    drain_began.compare_exchange_strong(never, Clock::now());
  }
  bool is_draining() const { return drain_began.load() != Clock::time_point::max(); }

  HttpOptions options;
  HttpHandler* handler = nullptr;
  std::atomic<Clock::time_point> drain_began = Clock::time_point::max();
  std::atomic<int> admitted = 0;
  /// One for each connection. A further thread would be woken for each request, and have nothing to do.
  std::atomic<int> threads_needed = 0;
  std::mutex mutex;
  std::set<Connection*> connections;

  asio::io_context context;
  asio::thread_pool long_work{1};
  /// It has a thread of its own, so a busy connection never keeps a probe from being accepted.
  asio::io_context listening;
  Tcp::acceptor acceptor{listening};
  Tcp::endpoint endpoint;
  asio::steady_timer timer{listening};
  asio::signal_set signals{listening, SIGTERM, SIGINT};
  bool is_accepting = false;
};

class HttpServer::Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(State& server, Socket socket)
      : server_(server),
        socket_(std::move(socket)),
        is_admitted_(server.admitted < server.options.most_connections) {
    server_.admitted += is_admitted_ ? 1 : 0;
    ++server_.threads_needed;
    server_.threads_needed.notify_all();
    const std::lock_guard lock(server_.mutex);
    server_.connections.insert(this);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    server_.admitted -= is_admitted_ ? 1 : 0;
    --server_.threads_needed;
    const std::lock_guard lock(server_.mutex);
    server_.connections.erase(this);
  }

  void start() {
    Fault ignored;
    std::ignore = socket_.set_option(Tcp::no_delay(true), ignored);
    await_request();
  }

  /// From any thread, with the server's mutex held. The socket is closed only after the destructor's body.
  void end_if_late(Clock::time_point now, bool ends_idle) {
    if (now > deadline_.load() || (ends_idle && is_idle_)) {
      ::shutdown(descriptor_, SHUT_RDWR);
    }
  }

 private:
  /// Wraps the next step, which an error skips. The connection ends when no step is left.
  template <typename Next>
  auto then(Next next) {
    return [self = shared_from_this(), next](Fault fault, size_t bytes) {
      if (!fault) {
        next(bytes);
      } else if (fault == http::error::body_limit) {
        self->refuse(413, fmt::format("the body is over the limit of {} bytes",
                                      self->server_.options.most_body_bytes));
      } else if (fault.category() == Fault(http::error::bad_method).category() &&
                 fault != http::error::end_of_stream && fault != http::error::partial_message) {
        self->refuse(400, "the request is not HTTP: " + fault.message());
      }
    };
  }

  void await_request() {
    if (buffer_.size() > 0) {
      read_header();
      return;
    }
    deadline_ = Clock::now() + (is_admitted_ ? kIdleTime : kLingerTime);
    is_idle_ = true;
    socket_.async_read_some(buffer_.prepare(kReadSize), then([this](size_t bytes) {
                              buffer_.commit(bytes);
                              read_header();
                            }));
  }

  void read_header() {
    is_idle_ = false;
    deadline_ = Clock::now() + (is_admitted_ ? kTransferTime : kLingerTime);
    parser_.emplace().body_limit(server_.options.most_body_bytes);
    // Most requests are whole in the buffer, and need no turn of the event loop.
    Fault fault;
    buffer_.consume(parser_->put(buffer_.data(), fault));
    const auto next = then([this](size_t /*bytes*/) { admit(); });
    if (fault == http::error::need_more) {
      http::async_read_header(socket_, buffer_, *parser_, next);
    } else {
      next(fault, 0);
    }
  }

  void admit() {
    const auto& message = parser_->get();
    const std::string target(message.target());
    request_ = {std::string(message.method_string()), target.substr(0, target.find('?')), {}, {}};
    for (const auto& field : message) {
      std::string name(field.name_string());
      std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
      request_.headers.emplace_back(std::move(name), field.value());
    }
    if (!is_admitted_ && !(parser_->is_done() && server_.handler->is_probe(request_))) {
      refuse(429, fmt::format("the server has its limit of {} connections open",
                              server_.options.most_connections));
    } else if (const Response answer = server_.handler->admit(request_); answer.status != 200) {
      send(answer, false);
    } else if (request_.header("expect") == "100-continue") {
      head_ = "HTTP/1.1 100 Continue\r\n\r\n";
      asio::async_write(socket_, asio::buffer(head_), then([this](size_t /*bytes*/) { read_body(); }));
    } else {
      read_body();
    }
  }

  void read_body() {
    Fault fault;
    if (!parser_->is_done() && buffer_.size() > 0) {
      buffer_.consume(parser_->put(buffer_.data(), fault));
    }
    const auto next = then([this](size_t /*bytes*/) { handle(); });
    if (parser_->is_done() || (fault && fault != http::error::need_more)) {
      next(fault, 0);
    } else {
      http::async_read(socket_, buffer_, *parser_, next);
    }
  }

  void handle() {
    deadline_ = Clock::time_point::max();
    const bool stays_open = is_admitted_ && parser_->keep_alive() && parser_->get().version() > 10;
    request_.body = std::move(parser_->get().body());
    request_.has_left = [self = shared_from_this()] {
      pollfd watched{self->descriptor_, POLLRDHUP, 0};
      return ::poll(&watched, 1, 0) > 0;
    };
    const bool is_head = request_.method == "HEAD";
    server_.handler->handle(
        std::exchange(request_, {}), [self = shared_from_this(), stays_open, is_head](Response response) {
          response.body.resize(is_head ? 0 : response.body.size());
          asio::dispatch(self->socket_.get_executor(), [self, stays_open, response = std::move(response)] {
            self->send(response, stays_open);
          });
        });
  }

  void refuse(int status, const std::string& problem) {
    send(server_.handler->refusal(status, problem), false);
  }

  void send(const Response& response, bool stays_open) {
    stays_open = stays_open && !server_.is_draining();
    deadline_ = Clock::now() + kTransferTime;
    head_ = fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}", response.status,
                        std::string(http::obsolete_reason(http::int_to_status(response.status))),
                        response.type, response.body.size(), stays_open ? "" : "Connection: close\r\n");
    for (const auto& [name, value] : response.headers) {
      head_ += fmt::format("{}: {}\r\n", name, value);
    }
    head_.append("\r\n").append(response.body);
    asio::async_write(socket_, asio::buffer(head_), then([this, stays_open](size_t /*bytes*/) {
                        head_ = std::string();
                        if (stays_open) {
                          await_request();
                          return;
                        }
                        ::shutdown(descriptor_, SHUT_WR);
                        deadline_ = Clock::now() + kLingerTime;
                        linger();
                      }));
  }

  /// To close with bytes unread would reset the connection, and the client could lose the answer.
  void linger() {
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(kReadSize), then([this](size_t /*bytes*/) { linger(); }));
  }

  State& server_;
  Socket socket_;
  const int descriptor_ = socket_.native_handle();
  const bool is_admitted_;
  std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
  std::atomic<bool> is_idle_ = false;
  boost::beast::flat_buffer buffer_{4 * kReadSize};
  std::optional<http::request_parser<http::string_body>> parser_;
  Request request_;
  std::string head_;
};

void HttpServer::State::accept() {
  is_accepting = true;
  acceptor.async_accept(asio::make_strand(context), [this](Fault fault, Socket socket) {
    // Without descriptors, say, the next tick tries again.
    is_accepting = false;
    if (!fault) {
      const Strand own = socket.get_executor();
      asio::post(own, [connection = std::make_shared<Connection>(*this, std::move(socket))] {
        connection->start();
      });
      accept();
    }
  });
}

void HttpServer::State::tick() {
  const Clock::time_point now = Clock::now();
  const Clock::duration drained = is_draining() ? now - drain_began.load() : Clock::duration();
  if (drained > kGraceTime / 2) {
    acceptor.close();
  } else if (!is_accepting) {
    accept();
  }
  const std::lock_guard lock(mutex);
  for (Connection* connection : connections) {
    connection->end_if_late(now, drained > kGraceTime);
  }
  if (drained > kDrainTime || (!acceptor.is_open() && connections.empty())) {
    listening.stop();
  }
  timer.expires_after(kTick);
  timer.async_wait([this](Fault /*fault*/) { tick(); });
}

void HttpServer::State::work(int index) {
  Clock::time_point wakeful_until;
  keep_running(context, [&] {
    if (const int needed = threads_needed; index > 0 && needed <= index) {
      threads_needed.wait(needed);
    } else if (context.poll_one() > 0) {
      wakeful_until = Clock::now() + kWakefulTime;
    } else if (needed == 1 && Clock::now() < wakeful_until) {
      std::this_thread::yield();
    } else {
      context.run_one();
    }
  });
}

HttpServer::HttpServer(const HttpOptions& options) : state_(std::make_unique<State>()) {
  state_->options = options;
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  try {
    const Tcp::endpoint wanted(
        asio::ip::make_address(options.host == "localhost" ? "127.0.0.1" : options.host), options.port);
    state_->acceptor = Tcp::acceptor(state_->listening, wanted);
    state_->endpoint = state_->acceptor.local_endpoint();
  } catch (const boost::system::system_error& error) {
    throw Error("cannot listen on {}, port {}: {}", options.host, options.port, error.code().message());
  }
}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const {
  const asio::ip::address address = state_->endpoint.address();
  return fmt::format("http://{}:{}", address.is_v6() ? "[" + address.to_string() + "]" : address.to_string(),
                     state_->endpoint.port());
}

bool HttpServer::is_on_loopback() const {
  return state_->endpoint.address().is_loopback();
}

bool HttpServer::is_draining() const {
  return state_->is_draining();
}

int HttpServer::open_connections() const {
  return state_->admitted;
}

void HttpServer::dispatch(std::function<void()> work) {
  if (state_->threads_needed > 1) {
    asio::post(state_->long_work, std::move(work));
  } else {
    work();
  }
}

void HttpServer::drain() {
  state_->drain();
}

size_t HttpServer::run(HttpHandler& handler, int threads) {
  state_->handler = &handler;
  state_->signals.async_wait([this](Fault /*fault*/, int /*signal*/) { drain(); });
  state_->tick();
  const auto keeps_running = asio::make_work_guard(state_->context);
  std::vector<std::jthread> workers;
  workers.reserve(threads);
  for (int index = 0; index < threads; ++index) {
    workers.emplace_back([this, index] { state_->work(index); });
  }
  keep_running(state_->listening, [this] { state_->listening.run(); });
  state_->context.stop();
  state_->threads_needed += threads;
  state_->threads_needed.notify_all();
  const std::lock_guard lock(state_->mutex);
  return state_->connections.size();
}

}  // namespace mlbuild::trainer
