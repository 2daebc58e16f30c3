#include "ui/http/module.h"

#include <httplib.h>

#include <future>

extern "C" bool mlbuild_serve_http(const mlbuild::ui::HttpService& service) {
  constexpr size_t kThreads = 24;  // A browser keeps six connections open, and each takes one.
  constexpr size_t kLargestRequest = 1 << 20;
  constexpr const char* kLoopback = "127.0.0.1";
  httplib::Server server;
  server.new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  server.set_payload_max_length(kLargestRequest);
  server.set_keep_alive_timeout(1);
  server.set_tcp_nodelay(true);
  // By default it would share its port with another server.
  server.set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  });
  const auto handle = [&](const httplib::Request& request, httplib::Response& response) {
    mlbuild::ui::HttpResponse answer = service.answer({request.method,
                                                       request.path,
                                                       request.get_header_value("Host"),
                                                       request.get_header_value("Origin"),
                                                       {request.params.begin(), request.params.end()}});
    response.status = answer.status;
    response.headers.insert(answer.headers.begin(), answer.headers.end());
    response.set_content(answer.body, answer.type);
  };
  server.Get(".{0,200}", handle).Post(".{0,200}", handle);
  const int port = service.port == 0                              ? server.bind_to_any_port(kLoopback)
                   : server.bind_to_port(kLoopback, service.port) ? service.port
                                                                  : -1;
  if (port < 0) {
    return false;
  }
  const std::future<bool> listening =
      std::async(std::launch::async, [&] { return server.listen_after_bind(); });
  while (!server.is_running() &&
         listening.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
  }
  const std::unique_ptr<httplib::Server, void (*)(httplib::Server*)> stopper(
      &server, [](httplib::Server* running) { running->stop(); });
  service.run(port);
  return true;
}
