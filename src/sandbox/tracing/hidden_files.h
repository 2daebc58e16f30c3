#pragma once

#include <functional>

#include "environment/host/access.h"
#include "sandbox/sandbox_spec.h"
#include "sandbox/tracing/mirrors.h"

namespace mlbuild {

/// Stops a step that looks for a file which the user has and the step cannot see. On a cluster it records the
/// search instead, for the user's machine to check.
class HiddenFiles {
 public:
  using Write = std::function<void(const Access&)>;
  using Refuse = std::function<void(Refusal)>;

  HiddenFiles(const SandboxSpec& spec, const HostRoot& host, Write write, Refuse refuse)
      : spec_(spec), host_(host), write_(std::move(write)), refuse_(std::move(refuse)) {}

  void check_missing(const std::string& path, bool is_listed);
  void check_real_path(const std::string& path);
  void check_climb(const std::string& path);

 private:
  const SandboxSpec& spec_;
  const HostRoot& host_;
  Write write_;
  Refuse refuse_;
};

}  // namespace mlbuild
