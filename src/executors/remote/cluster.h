#pragma once

#include <functional>
#include <memory>
#include <string>

#include "executors/remote/protocol.h"
#include "os/process/variables.h"
#include "workspace/settings/settings.h"

namespace mlbuild {

struct ClusterContext {
  ExecutorSettings settings;
  CacheSettings cache;
  std::string top;
  std::string folder;  ///< The executor's own, on this side.
  std::function<void(const std::string&)> notice;
  const Variables& variables;
  Store& store;
  bool dry_run = false;

  /// The action's secrets that are set, as NAME=VALUE.
  Strings secrets_of(const Action& action) const;
};

/// The status with which `setup_script` ends its shell.
constexpr int kSetupFailed = 97;

/// Bash that runs the executor's `setup`, and exits if a line of it fails.
std::string setup_script(const ExecutorSettings& settings);

/// Whether a job is still to be waited for.
struct QueueState {
  enum class State { Gone, Queued, Running, Unknown };

  State state = State::Gone;
  std::string reason;
  double outcome_delay = 0;    ///< The seconds that the outcome of one that is gone may yet take to show.
  bool was_cut_short = false;  ///< By the cluster, through no fault of the step's.
  bool lacks_gpus = false;  ///< The job asks for fewer GPUs than its partition demands, and will never start.
  bool needs_start = false;  ///< The job was withdrawn for a while, and what was sent for it is still there.
};

/// One job on a cluster, whether or not it has been submitted. The job has a slot while this lives.
class ClusterJob {
 public:
  virtual ~ClusterJob() = default;

  /// Sends the submission, and all that it reads. Throws SourceChanged.
  virtual void send(const Submission& submission) = 0;
  virtual void start(const Job& job) = 0;
  /// Starts a job again that was cut short, if it has got further. Says whether it did.
  virtual bool restart(const Job& /*job*/) { return false; }
  virtual QueueState queue_state() = 0;
  /// With `reads_log`, gives the part of the log that no earlier call gave.
  virtual JobState poll(bool reads_log) = 0;
  /// Brings what an ended job made into the store. With `sync`, it is on the disk when this returns.
  virtual void fetch(const Content& content, bool sync) = 0;
  virtual void cancel() = 0;
  /// Removes what is left of a job whose outcome has been collected.
  virtual void forget() = 0;
};

/// What differs between kinds of executor: how a job gets a machine. Thread-safe.
class Cluster {
 public:
  explicit Cluster(ClusterContext site) : site_(std::move(site)) {}
  virtual ~Cluster() = default;

  const ClusterContext& site() const { return site_; }

  /// How many jobs it takes at once.
  virtual size_t slots() const { return site_.settings.max_jobs; }
  /// Whether its machines see this one's files.
  virtual bool shares_files() const { return false; }
  /// Throws if it could never run the target.
  virtual void check(const Target& /*target*/) const {}

  virtual RemoteCapacity capacity() = 0;
  virtual std::optional<Trainer> trainer() { return capacity().trainer; }
  /// How its machines differ from these encoded host inputs.
  virtual Strings host_differences(const std::string& host_inputs) = 0;
  /// A job has just used these.
  virtual void note_holding(const std::string& /*host_inputs*/) {}
  /// The time that it took to bring machines up since this was last asked.
  virtual double take_startup_seconds() { return 0; }

  /// Waits for a slot on the machine that has the job of that name, or that is to have it.
  virtual std::shared_ptr<ClusterJob> open_job(const std::string& name) = 0;

 protected:
  const ClusterContext site_;
};

std::unique_ptr<Cluster> make_slurm_cluster(ClusterContext site);
std::unique_ptr<Cluster> make_ssh_cluster(ClusterContext site);
std::unique_ptr<Cluster> make_kubernetes_cluster(ClusterContext site);

}  // namespace mlbuild
