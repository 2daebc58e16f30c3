#pragma once

#include <atomic>
#include <string>

#include "base/lazy.h"
#include "environment/host/host.h"
#include "execution/outcome.h"
#include "os/process/program.h"
#include "sandbox/spawner.h"
#include "worker/staging/step_folder.h"
#include "worker/step_spec.h"

namespace mlbuild {

/// What the kernel lets the sandbox do here.
struct SandboxAbilities {
  Isolation isolation = Isolation::Namespaces;
  std::string denial;  ///< Why there are no namespaces.
  bool observes = false;
};

/// Runs commands on this machine, each in a sandbox. Thread-safe.
class StepRunner {
 public:
  /// `root` is the workspace's, for hints.
  StepRunner(Spawner& spawner, Store& store, Host& host, const Variables& variables, std::string root);

  /// Tells `outcome` how the step went. Throws SourceChanged, and what kept it from starting.
  std::unique_ptr<StepFolder> run(const Attempt& attempt, Outcome& outcome);

  /// Runs bash on the caller's terminal in the step's sandbox. Returns its exit status.
  int open_shell(const Attempt& attempt);

  /// An ImageRunner.
  Completion run_in_image(const InstalledEnvironment& image, const std::string& folder, const Recipe& recipe,
                          const Strings& words);

  Loopback make_loopback() { return spawner_.make_loopback(); }

  /// Found by trying, at the first call.
  const SandboxAbilities& abilities() const { return abilities_.get(); }

 private:
  SandboxSite site(Isolation isolation, const Action& action = {}) const;
  Staging staging_for(Isolation isolation) const;
  SandboxAbilities probe() const;
  std::optional<Error> note_use(const Attempt& attempt, const StepFolder& step, const SandboxExit& exit,
                                Outcome& outcome);

  /// Null if the kernel denies the isolation.
  std::unique_ptr<StepFolder> run_isolated(const Attempt& attempt, Isolation isolation, Outcome& outcome,
                                           bool on_copies = false);

  Spawner& spawner_;
  Store& store_;
  SpareFolders spares_{store_};
  Host& host_;
  const Variables& variables_;
  std::string root_;
  Lazy<std::string> shared_folder_;
  Lazy<std::unique_ptr<ScratchFolder>> short_paths_;  ///< Null if there is no place for them.
  Lazy<SandboxAbilities> abilities_;
  std::atomic<bool> overlays_denied_ = false;
  std::atomic<bool> namespaces_denied_ = false;
  std::atomic<bool> said_unobserved_ = false;
};

}  // namespace mlbuild
