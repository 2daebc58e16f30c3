#pragma once

#include <mutex>

#include "base/lazy.h"
#include "os/process/channel.h"
#include "sandbox/sandbox_spec.h"
#include "sandbox/tracing/watch_filter.h"

namespace mlbuild {

class Spawner;

/// A running sandbox. Destroying it ends the step and waits until its processes are gone.
class Sandbox {
 public:
  Sandbox(Spawner& spawner, Channel control) : spawner_(spawner), control_(std::move(control)) {}
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  /// Readable once `hear` would not block.
  int descriptor() const { return control_.descriptor(); }

  void tell(std::string_view order) const { control_.send(order); }

  /// The supervisor's next message, and its last.
  SandboxExit hear();
  SandboxExit wait();

 private:
  Spawner& spawner_;
  Channel control_;
};

/// The standard streams of a step, and where its trace goes.
struct StepFiles {
  int input;
  int output;
  int error;
  int trace;
};

/// The namespaces of a network that has only a loopback, for several sandboxes to share: that of its users if
/// it has one, and then its own. Empty where namespaces are denied.
using Loopback = std::vector<Descriptor>;

/// A small child process that forks the supervisors. The build itself is large and has threads,
/// which makes its own forks slow and unsafe; so make this first, before either is so.
class Spawner {
 public:
  Spawner();
  Spawner(const Spawner&) = delete;
  Spawner& operator=(const Spawner&) = delete;
  ~Spawner();

  /// Starting a sandbox, in either way, is thread-safe.
  Sandbox start(SandboxSpec spec, const StepFiles& files, const Loopback* loopback = nullptr);
  Loopback make_loopback();

 private:
  friend class Sandbox;

  Lazy<std::string> host_filter_{[] { return compile_watch_filter(false); }};
  Lazy<std::string> workspace_filter_{[] { return compile_watch_filter(true); }};
  std::mutex mutex_;
  std::vector<Channel> waiting_supervisors_;
  Channel requests_;
  pid_t process_ = 0;
};

}  // namespace mlbuild
