#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "os/fs/descriptor.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {

/// Where a detached build prints.
std::string build_log_path(const Workspace& workspace, int64_t build);

/// Moves a build into the background once it has a number. Until then its errors reach the caller as usual.
class Detachment {
 public:
  /// Forks, so call it while there is one thread. The caller's process gets its exit status, once the build
  /// has begun or failed to; the process that is to build gets nothing.
  std::optional<int> split(bool as_json);

  /// Lets the caller's process go. Call it after `split`.
  void leave(const Workspace& workspace, int64_t build);

 private:
  Descriptor to_caller_;
};

}  // namespace mlbuild::cli
