#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <limits>
#include <thread>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/units.h"
#include "executors/multinode/nodes.h"
#include "executors/remote/remote_worker.h"
#include "executors/slurm/slurm_queue.h"
#include "os/machine.h"
#include "os/net/sockets.h"
#include "os/process/interrupt.h"
#include "store/gc.h"

namespace mlbuild {
namespace {

/// Holds node 0's address, port and token.
constexpr const char* kLeaderVariable = "MLBUILD_LEADER";

/// A node's name need not be known to DNS.
std::string address_of_node(const std::string& node) {
  const std::string facts =
      ask_slurm({"scontrol", "--oneliner", "show", "node", node}, "asking Slurm for " + node);
  for (const std::string_view word : split(facts, ' ')) {
    if (word.starts_with("NodeAddr=")) {
      return std::string(word.substr(word.find('=') + 1));
    }
  }
  return node;
}

bool is_under_slurm() {
  return environment_variable("SLURM_JOB_ID").has_value();
}

/// Interrupts this process once the file is there. A cancelled step has only the usual time to save, so a
/// second interrupt ends a longer grace period.
void watch_for_cancel(const std::stop_token& stop, const std::string& file, bool has_long_grace) {
  const auto await = [&](const std::function<bool()>& condition) {
    while (!stop.stop_requested() && !condition()) {
      usleep(100'000);
    }
    return !stop.stop_requested();
  };
  if (await([&] { return status_of(file).exists(); }) && interrupt_count() == 0) {
    kill(getpid(), SIGTERM);
  }
  const double deadline = steady_seconds() + Job::kUsualGraceSeconds;
  if (has_long_grace && await([&] { return steady_seconds() > deadline; })) {
    kill(getpid(), SIGTERM);
  }
}

class FolderTransport : public Transport {
 public:
  FolderTransport(RemoteFolder& folder, std::string top, std::string name, bool is_follower)
      : folder_(folder), top_(std::move(top)), name_(std::move(name)), is_follower_(is_follower) {}

  WorkerPlace place() const override {
    // When Slurm ends a job, the site's KillWait says how long it may take to save.
    const double grace = is_under_slurm() ? std::numeric_limits<double>::infinity() : 0;
    return {.top = top_, .is_follower = is_follower_, .grace_seconds = grace};
  }

  std::optional<Job> receive() override {
    if (is_follower_) {
      return read_submission().job;
    }
    lock_ = FileLock::acquire(files_.locks, files_.slot, FileLock::Mode::Exclusive);
    const Submission submission = read_submission();
    if (try_read_file(files_.file("outcome"))) {
      return std::nullopt;  // It was requeued as it ended.
    }
    largest_store_ = submission.largest_store;
    was_started_ = status_of(files_.file("started")).exists();
    write_file(files_.file("started"), "");
    remove_tree(files_.file("cut-short"));
    log_ = open_file(files_.file("log"), O_WRONLY | O_CREAT | O_APPEND);
    watcher_ = std::jthread(watch_for_cancel, files_.file("cancel"),
                            submission.job.action.checkpoint && is_under_slurm());
    return submission.job;
  }

  /// The build has put the inputs into the store, and a checkpoint stays there.
  bool prepare(const Job& /*job*/) override { return was_started_; }

  /// Only Slurm gives a step several nodes. The batch script's worker is node 0, and starts the others.
  Outcome lead(const Job& job, Worker& worker) override {
    const std::string here = environment_variable("SLURMD_NODENAME").value_or("");
    const std::string token = random_name(32);
    NodeGathering gathering(0, token);
    Strings words{"srun",
                  fmt::format("--nodes={}", job.action.nodes - 1),
                  fmt::format("--ntasks={}", job.action.nodes - 1),
                  fmt::format("--cpus-per-task={}", job.action.reserved_cpus()),
                  "--exclude=" + here,
                  "--export=ALL",
                  "--input=none",
                  "--kill-on-bad-exit=1",
                  "--wait=0"};
    words.insert(words.end(), {read_link("/proc/self/exe"), std::string(kRemoteCommand), "node", folder_.path,
                               top_, name_});
    Program srun({.words = words,
                  .variables = {fmt::format("{}={} {} {}", kLeaderVariable, address_of_node(here),
                                            gathering.port(), token)},
                  .interruptible = false,
                  .has_stream = true});
    Outcome outcome = gathering.run(job, *this, worker, [&] {
      if (is_readable(srun.stream(), 0)) {
        throw failure("its other nodes did not start: " + srun.wait().error_output(5));
      }
    });
    // During a preemption's GraceTime, Slurm signals only what srun started.
    is_cut_short_ = gathering.lost() > 0 && job.action.checkpoint && interrupt_count() == 0;
    gathering.dismiss();
    is_readable(srun.stream(), 10);  // They have their scratch folders to remove.
    return outcome;
  }

  void follow(const Job& job, Worker& worker) override {
    const std::string leader = environment_variable(kLeaderVariable).value_or("");
    const std::vector<std::string_view> words = split(leader, ' ');
    const auto number = [](std::string_view text) {
      return static_cast<int>(parse_number(text).value_or(0));
    };
    const int rank = number(environment_variable("SLURM_PROCID").value_or("")) + 1;
    if (words.size() != 3 ||
        !join_nodes(job, rank, {std::string(words[0]), number(words[1]), std::string(words[2])}, worker)) {
      throw failure(
          fmt::format("node {} cannot reach node 0, at {}", rank, leader.substr(0, leader.rfind(' '))));
    }
  }

  void printed(std::string_view bytes) override { write_all(log_, bytes, "the job's log"); }
  void progressed(const Progress& progress) override {
    replace_file(files_.file("progress"), encode(progress));
  }
  void notice(const std::string& text) override { notices_.push_back(text); }

  int deliver(const Job& /*job*/, JobEnd& end) override {
    if (!end.outcome.succeeded() && is_under_slurm()) {
      usleep(500'000);  // Slurm signals every process, and the step may have been the first to die of it.
    }
    if (is_cut_short_) {
      replace_file(files_.file("cut-short"), end.outcome.error);
    } else if (interrupt_count() == 0 || end.outcome.succeeded()) {
      const InterruptDeferral deferral;
      folder_.digests.save();
      end.notices = notices_;
      const StoreLayout& layout = folder_.store.layout();
      const auto uncollected = [&] { return uncollected_blobs(folder_.path, layout); };
      for (const std::string& notice : apply_size_cap(layout, largest_store_, uncollected)) {
        end.notices.push_back(fmt::format("on {}: {}", host_name(), notice));
      }
      replace_file(files_.file("outcome"), seal(end));
      end.outcome.conclude();
    }
    // The build may submit it again as soon as it has read the outcome.
    lock_.reset();
    return 0;
  }

 private:
  Submission read_submission() const { return decode<Submission>(read_file(files_.file("job"))).value(); }

  RemoteFolder& folder_;
  std::string top_;
  std::string name_;
  bool is_follower_;
  JobFolder files_{folder_.path, name_};
  std::optional<FileLock> lock_;
  uint64_t largest_store_ = 0;
  bool was_started_ = false;
  bool is_cut_short_ = false;
  Descriptor log_;
  Strings notices_;
  std::jthread watcher_;
};

}  // namespace

std::unique_ptr<Transport> make_folder_transport(RemoteFolder& folder, const std::string& top,
                                                 const std::string& name, bool is_follower) {
  return std::make_unique<FolderTransport>(folder, top, name, is_follower);
}

}  // namespace mlbuild
