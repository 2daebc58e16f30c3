#pragma once

#include <functional>
#include <memory>
#include <string>

#include "executors/protocol.h"
#include "os/variables.h"
#include "workspace/settings.h"

namespace mlbuild {

struct ClusterSite {
  ExecutorSettings settings;
  std::string top;
  std::string folder;  ///< The executor's own, on this side.
  std::function<void(const std::string&)> notice;
  const Variables& variables;
  bool dry_run = false;
};

/// The status with which `setup_script` ends its shell.
constexpr int kSetupFailed = 97;

/// Bash that runs the executor's `setup`, and exits if a line of it fails.
std::string setup_script(const ExecutorSettings& settings);

/// Whether a job is still to be waited for.
struct Presence {
  enum class State { Gone, Queued, Running, Unknown };

  State state = State::Gone;
  std::string reason;
};

/// What differs between kinds of executor: how a job gets a machine. Thread-safe.
class Cluster {
 public:
  virtual ~Cluster() = default;

  /// How many jobs it takes at once.
  virtual size_t slots() const = 0;
  /// Whether its machines see this one's files.
  virtual bool shares_files() const = 0;

  virtual RemoteCapacity capacity() = 0;
  /// How its machines differ from these encoded host inputs.
  virtual Strings judge(const std::string& host_inputs) = 0;
  /// A job has just used these.
  virtual void note_holding(const std::string& /*host_inputs*/) {}
  /// The time that it took to bring machines up since this was last asked.
  virtual double take_startup_seconds() { return 0; }

  /// The link to the machine that has the job, or that is to have it. The job has a slot while this is held.
  virtual std::shared_ptr<Link> assign_host(const std::string& job) = 0;
  /// The job has been submitted.
  virtual void start(Link& link, const std::string& job, const Action& action) = 0;
  virtual Presence presence(Link& link, const std::string& job) = 0;
  virtual void cancel(Link& link, const std::string& job) = 0;
  /// The job's outcome has been collected.
  virtual void forget(const std::string& /*job*/) {}
};

std::unique_ptr<Cluster> make_slurm_cluster(ClusterSite site);
std::unique_ptr<Cluster> make_ssh_cluster(ClusterSite site);

}  // namespace mlbuild
