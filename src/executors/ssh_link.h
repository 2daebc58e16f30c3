#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "executors/protocol.h"
#include "os/program.h"
#include "workspace/settings.h"

namespace mlbuild {

/// One ssh connection that carries all the requests for a host. It connects at first use, and again after a
/// drop.
class SshLink : public Link {
 public:
  SshLink(const ExecutorSettings& settings, std::string host) : settings_(settings), host_(std::move(host)) {}

  std::string ask(const RemoteRequest& request) override;

 private:
  void connect();
  /// Ends ssh, and gives what it said.
  Completion hang_up();

  const ExecutorSettings& settings_;
  std::string host_;
  std::mutex mutex_;
  std::optional<Program> ssh_;
  Descriptor stream_;
};

}  // namespace mlbuild
