#pragma once

#include <string>

#include "support/workspace.h"

namespace mlbuild::test {

/// Serves a folder over HTTP on the loopback address. file_server.py lists the faults that it can stage.
class FileServer {
 public:
  /// `folder` is from the workspace's top, and is made if need be.
  FileServer(const TestWorkspace& ws, const std::string& folder);

  const std::string& port() const { return port_; }
  std::string url(const std::string& path) const { return "http://127.0.0.1:" + port_ + "/" + path; }

  /// How often the path was asked for.
  size_t requests(const std::string& path) { return occurrences(process_.err(), "GET /" + path + "\n"); }

 private:
  Process process_;
  std::string port_;
};

}  // namespace mlbuild::test
