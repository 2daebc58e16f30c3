#pragma once

#include <functional>
#include <map>
#include <string>

// An HTTP server, in a library of its own that only `mlbuild ui` loads.
namespace mlbuild::ui {

struct HttpRequest {
  std::string method;
  std::string path;
  std::string host;
  std::string origin;
  std::multimap<std::string, std::string> fields;  ///< Of the query, and of a form that was posted.
};

struct HttpResponse {
  int status = 200;
  std::string type = "application/json";
  std::string body;
  std::map<std::string, std::string> headers;
};

struct HttpService {
  int port = 0;                                            ///< 0 for any that is free.
  std::function<void(int port)> run;                       ///< The server stops when this returns.
  std::function<HttpResponse(const HttpRequest&)> answer;  ///< Called on many threads. It must not throw.
};

}  // namespace mlbuild::ui

/// Serves on the loopback address. Returns false, at once, if it cannot have the port.
extern "C" bool mlbuild_serve_http(const mlbuild::ui::HttpService& service);
