#pragma once

#include <optional>
#include <set>
#include <string>

#include "sandbox/kernel.h"
#include "sandbox/mounted_folders.h"
#include "sandbox/tracing/trace_writer.h"
#include "sandbox/tracing/watch_filter.h"

namespace mlbuild {

/// Answers a step's watched system calls, and notes what they are about.
class Tracer {
 public:
  Tracer(const SandboxSpec& spec, Descriptor listener, TraceWriter& writer);

  int descriptor() const { return listener_.get(); }

  /// Call it when the descriptor is readable.
  void answer_one();

  bool saw_listening() const { return !listening_sockets_.empty(); }
  bool has_thread() const { return look_ahead_ || writer_.has_thread(); }

  /// Writes the rest of the trace. Says whether it is complete.
  bool finish();

 private:
  /// Absolute; empty if the call has no such path.
  std::string path_of(const kernel::Notification& notification, int folder, int path);
  void inspect_change(const kernel::Notification& notification, const WatchedCall& call);
  /// Gives what the call is to return, if it is not to go on.
  std::optional<int64_t> inspect_path(const kernel::Notification& notification, const WatchedCall& call);
  /// `listed` is the folder that the call lists; empty for none.
  void look_ahead(const std::string& listed);
  /// Returns the error to fail the call with, or 0 to let it go on.
  int inspect_connect(const kernel::Notification& notification);
  bool listens_on(uint16_t port) const;

  const SandboxSpec& spec_;
  Descriptor listener_;
  TraceWriter& writer_;
  std::set<std::string> listening_sockets_;  ///< By inode number.
  std::optional<LookAhead> look_ahead_;
  double started_at_;
  bool complete_ = true;
  bool has_made_links_ = false;
};

}  // namespace mlbuild
