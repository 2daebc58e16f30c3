#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "executors/remote/cluster.h"
#include "os/process/program.h"

namespace mlbuild {

/// One ssh connection that carries all the requests for a host. It connects at first use, and again after a
/// drop.
class SshChannel : public RpcChannel {
 public:
  SshChannel(const ClusterContext& site, std::string host)
      : site_(site), settings_(site.settings), host_(std::move(host)) {}

  std::string ask(const RemoteRequest& request) override;

 private:
  Strings ssh_words(const std::string& script) const;
  std::string remote_folder() const;
  void throw_if_unreached(const Completion& completion) const;
  void connect();
  /// Says why `program`, a word for the host's shell, does not serve; empty if it does.
  std::string start_server(const std::string& program);
  void send_program(const std::string& place) const;
  /// Ends ssh, and gives what it said.
  Completion hang_up();

  const ClusterContext& site_;
  const ExecutorSettings& settings_;
  std::string host_;
  std::mutex mutex_;
  std::optional<Program> ssh_;
};

}  // namespace mlbuild
