#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/encoding.h"
#include "executors/remote/host_check.h"
#include "executors/remote/remote_server.h"
#include "executors/slurm/slurm_queue.h"
#include "os/process/interrupt.h"
#include "os/process/program.h"
#include "worker/script_checkpoint.h"

namespace mlbuild {
namespace {

Digest digest_of_choice(const ExecutorSettings& settings) {
  return Digest::of(encode(Strings{settings.setup, settings.partition, settings.gpu_type}) +
                    encode(settings.sbatch_flags));
}

class SlurmJob : public ServedJob {
 public:
  SlurmJob(RpcChannel& server, const std::string& name, const ClusterContext& site, SlurmQueue& queue)
      : ServedJob(server, name, site.store), site_(site), queue_(queue) {}

  void start(const Job& job) override {
    const Action& action = job.action;
    // Slurm would keep such a job pending for ever.
    if (action.nodes > 1 && action.nodes > queue_.partition().nodes) {
      throw failure(fmt::format("it asks for {} nodes, and {} has {}", action.nodes, site_.settings.name,
                                queue_.partition().nodes));
    }
    SlurmRequest request{action.nodes, action.reserved_cpus(), action.gpus, action.memory, 0, action.secrets};
    if (action.timeout > 0) {
      // The step is stopped on time by mlbuild, which needs a while of its own around it.
      request.minutes =
          queue_.partition().allowed_minutes(static_cast<int64_t>(std::ceil(action.timeout / 60)) + 2);
    }
    Strings flags = request.flags(site_.settings);
    flags.push_back("--comment=" + action.label);
    write_file(JobFolder(queue_.folder(), name_).file("began-from"), checkpoint_digest(job));
    remove_tree(JobFolder(queue_.folder(), name_).file("cut-short"));
    queue_.submit(name_, flags, "run");
  }

  bool restart(const Job& job) override {
    const std::string now = checkpoint_digest(job);
    if (now.empty() || now == try_read_file(JobFolder(queue_.folder(), name_).file("began-from"))) {
      return false;
    }
    start(job);
    return true;
  }

  QueueState queue_state() override {
    const QueueState state = queue_.queue_state(name_);
    const std::optional<std::string> cause =
        state.state == QueueState::State::Gone
            ? try_read_file(JobFolder(queue_.folder(), name_).file("cut-short"))
            : std::nullopt;
    return cause ? QueueState{.reason = printable(*cause), .was_cut_short = true} : state;
  }

  void fetch(const Content& content, bool sync) override {
    for (const double asked = steady_seconds();; interruptible_sleep(1)) {
      try {
        ServedJob::fetch(content, sync);
        return;
      } catch (const Error& error) {
        if (error.system_code != ENOENT) {
          throw;
        }
        if (steady_seconds() > asked + kNetworkFilesystemDelay) {
          throw failure(error.what());
        }
      }
    }
  }

  void cancel() override {
    ServedJob::cancel();
    queue_.cancel(name_);
  }

 private:
  /// Empty if the job has left nothing to resume from.
  std::string checkpoint_digest(const Job& job) const {
    if (!job.action.checkpoint) {
      return {};
    }
    const std::string folder =
        StoreLayout(queue_.folder() + "/store").checkpoint(job.key, job.snapshot_key());
    const Tree tree = CheckpointState(job.action, folder + "/kept", site_.store.digests()).tree;
    return tree.empty() ? "" : content_of(tree).digest.hex();
  }

  const ClusterContext& site_;
  SlurmQueue& queue_;
};

/// The one job of a build that checks host inputs on a node. Questions and answers are appended to two files
/// that are there from the start, as NFS shows a file's new bytes at once, and a new file only late.
class SlurmCheckJob : public HostCheck {
 public:
  SlurmCheckJob(const ClusterContext& site, SlurmQueue& queue)
      : HostCheck(site, digest_of_choice(site.settings)), queue_(queue) {}
  SlurmCheckJob(const SlurmCheckJob&) = delete;
  SlurmCheckJob& operator=(const SlurmCheckJob&) = delete;

  ~SlurmCheckJob() override {
    try {
      if (is_submitted_) {
        queue_.cancel(name_);
      }
    } catch (const Error& error) {
      site_.notice(error.what());
    }
  }

 private:
  /// A partition may refuse a job that has no GPU, and does not say so beforehand.
  void submit() {
    files_.emplace(JobFolder(prepare_remote_folder(queue_.folder()), name_).path);
    make_folders(files_->path());
    for (const char* file : {"/questions", "/answers", "/said"}) {
      write_file(files_->path() + file, "");
    }
    SlurmRequest request{.minutes = queue_.partition().allowed_minutes(10)};
    for (; !is_submitted_; request.gpus = std::max(1, 2 * request.gpus)) {
      try {
        queue_.submit(name_, request.flags(site_.settings), "check");
        is_submitted_ = true;
      } catch (const GpusRefused&) {
        if (request.gpus >= queue_.partition().most_gpus) {
          throw;
        }
      }
    }
  }

  void ask(const Strings& sets) override {
    if (!is_submitted_) {
      submit();
    }
    const Descriptor questions = open_file(files_->path() + "/questions", O_WRONLY | O_APPEND);
    for (const std::string& set : sets) {
      write_all(questions, framed(set), "a question for a node");
    }
    asked_before_ = std::exchange(asked_, asked_ + sets.size());
  }

  Status poll() override {
    Status status{queue_.queue_state(name_)};
    const bool is_gone = status.queue_state.state == QueueState::State::Gone;
    Strings answers = whole_frames(read_file(files_->path() + "/answers"));
    // A build submits no second job, so what this one has left unanswered counts as changed.
    if (is_gone && !answers.empty()) {
      const Strings too_late{"its result came up too late for this build's check of what is installed"};
      answers.resize(asked_, encode(RemoteAnswer{encode(too_late)}));
    }
    if (answers.size() == asked_) {
      status.answers.emplace(answers.begin() + static_cast<ptrdiff_t>(asked_before_), answers.end());
    } else if (is_gone) {
      const std::string said = last_lines(trim(read_file(files_->path() + "/said")));
      status.queue_state.reason += said.empty() ? "" : "\n        " + said;
      status.hint = "the nodes must see this workspace, and mlbuild, at the same paths";
    }
    return status;
  }

  SlurmQueue& queue_;
  std::string name_ = "check-" + random_name();
  std::optional<RemovalGuard> files_;
  bool is_submitted_ = false;
  size_t asked_before_ = 0;  ///< The number of questions before the last `ask`.
  size_t asked_ = 0;
};

class Slurm : public Cluster {
 public:
  using Cluster::Cluster;

  bool shares_files() const override { return true; }

  RemoteCapacity capacity() override {
    const SlurmPartition& partition = queue_.partition();
    return {partition.least_cpus, partition.most_cpus, partition.most_gpus};
  }
  std::optional<Trainer> trainer() override { return local_capacity().trainer; }

  Strings host_differences(const std::string& host_inputs) override {
    // A job has this process's variables, so on a workstation it would find what this finds.
    if (site_.settings.setup.empty() && queue_.partition().is_only_this_machine) {
      return decode<Strings>(server_->ask({RemoteRequest::Verb::CheckHost, "", host_inputs})).value();
    }
    return check_.differences(host_inputs);
  }

  void note_holding(const std::string& host_inputs) override { check_.note_holding(host_inputs); }

  std::shared_ptr<ClusterJob> open_job(const std::string& name) override {
    return std::make_shared<SlurmJob>(server_.get(), name, site_, queue_);
  }

 private:
  SlurmQueue queue_{site_};
  Lazy<RemoteServer> server_{[this] { return RemoteServer(queue_.folder(), site_.top); }};
  SlurmCheckJob check_{site_, queue_};
};

}  // namespace

std::unique_ptr<Cluster> make_slurm_cluster(ClusterContext site) {
  return std::make_unique<Slurm>(std::move(site));
}

}  // namespace mlbuild
