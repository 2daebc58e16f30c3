#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <limits>
#include <thread>

#include "base/clock.h"
#include "base/encoding.h"
#include "executors/remote/remote_worker.h"
#include "executors/slurm/slurm_nodes.h"
#include "os/machine.h"
#include "os/process/interrupt.h"
#include "store/gc.h"

namespace mlbuild {
namespace {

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
    const double grace = is_under_slurm() && !is_follower_ ? std::numeric_limits<double>::infinity() : 0;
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
    log_ = open_file(files_.file("log"), O_WRONLY | O_CREAT | O_APPEND);
    watcher_ = std::jthread(watch_for_cancel, files_.file("cancel"),
                            submission.job.action.checkpoint && is_under_slurm());
    return submission.job;
  }

  /// The build has put the inputs into the store, and a checkpoint stays there.
  bool prepare(const Job& /*job*/) override { return was_started_; }

  Outcome lead(const Job& job, Worker& worker) override {
    const Strings other_node{
        read_link("/proc/self/exe"), std::string(kRemoteCommand), "node", folder_.path, top_, name_};
    return run_on_slurm_nodes(job, other_node, *this, worker);
  }

  void follow(const Job& job, Worker& worker) override { join_slurm_nodes(job, worker); }

  void printed(std::string_view bytes) override { write_all(log_, bytes, "the job's log"); }
  void progressed(const Progress& progress) override {
    replace_file(files_.file("progress"), encode(progress));
  }
  void notice(const std::string& text) override { notices_.push_back(text); }

  int deliver(const Job& /*job*/, JobEnd& end) override {
    if (!end.outcome.succeeded() && is_under_slurm()) {
      usleep(500'000);  // Slurm signals every process, and the step may have been the first to die of it.
    }
    if (interrupt_count() == 0 || end.outcome.succeeded()) {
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
