#include "executors/remote/remote_worker.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <limits>
#include <thread>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/path.h"
#include "cache/recording.h"
#include "cache/workspace_inputs.h"
#include "executors/remote/remote_server.h"
#include "executors/slurm/slurm_nodes.h"
#include "os/gpu/gpus.h"
#include "os/machine.h"
#include "os/process/interrupt.h"
#include "store/gc.h"
#include "store/run_folders.h"
#include "worker/worker.h"

namespace mlbuild {
namespace {

/// Writes what happens into the job's folder.
class JobFolderListener : public JobListener {
 public:
  explicit JobFolderListener(const JobFolder& job)
      : job_(job), log_(open_file(job.file("log"), O_WRONLY | O_CREAT | O_APPEND)) {}

  Strings notices;

  void printed(std::string_view bytes) override { write_all(log_, bytes, "the job's log"); }
  void progressed(const Progress& progress) override {
    replace_file(job_.file("progress"), encode(progress));
  }
  void notice(const std::string& text) override { notices.push_back(text); }

 private:
  const JobFolder& job_;
  Descriptor log_;
};

}  // namespace

Strings take_gpus(size_t count, const std::string& folder, const Variables& variables,
                  std::vector<FileLock>& locks) {
  const Gpus found = count > 0 ? find_gpus(variables) : Gpus();
  const Strings& all = found.names;
  if (all.size() < count) {
    throw failure(
        fmt::format("it asks for {}, and {} offers {}", counted(count, "GPU"), host_name(), all.size()),
        found.trouble);
  }
  // Slurm has chosen them already.
  if (variables.find("SLURM_JOB_ID")) {
    return {all.begin(), all.begin() + static_cast<ptrdiff_t>(count)};
  }
  for (Strings taken;; interruptible_sleep(0.5)) {
    for (size_t i = 0; i < all.size() && taken.size() < count; ++i) {
      if (std::optional<FileLock> lock =
              FileLock::try_acquire(folder + "/gpus.lock", Digest::of(host_name() + all[i]).low)) {
        locks.push_back(std::move(*lock));
        taken.push_back(all[i]);
      }
    }
    if (taken.size() == count) {
      return taken;
    }
    locks.clear();
    taken.clear();
  }
}

void run_and_store(const Job& job, Store& store, const std::function<Outcome()>& run, JobEnd& end) {
  const FileLock lock = store.layout().lock_key(job.key, {});
  Outcome& outcome = end.outcome = run();
  outcome.host = host_name();
  outcome.facts.push_back({"processor", processor_model()});
  if (outcome.workspace_inputs) {
    outcome.shown = std::make_shared<const Tree>(used_part(*outcome.workspace_inputs, *job.action.readable));
  }
  RunRecord record = begin_record(job);
  outcome.await_disk();
  end_record(job, outcome, store, record);
  const std::string left = join_path(run_folder(store.layout(), job.run), kLeftovers);
  if (status_of(left).exists() && (interrupt_count() == 0 || outcome.succeeded())) {
    const Scan scan = scan_output(left, store.digests());
    store.put_moved(left, scan);
    end.leftovers = scan.content;
    remove_tree(std::string(parent_path(left)));
  }
}

void run_remote_job(const std::string& folder, const std::string& top, const std::string& name,
                    Spawner& spawner, const Variables& variables) {
  const JobFolder files(folder, name);
  catch_interrupts();
  std::optional<FileLock> lock = FileLock::acquire(files.locks, files.slot, FileLock::Mode::Exclusive);
  Submission submission = decode<Submission>(read_file(files.file("job"))).value();
  Job& job = submission.job;
  if (try_read_file(files.file("outcome"))) {
    return;  // It was requeued as it ended.
  }
  // A requeued job keeps the checkpoint that it has made itself.
  if (job.purpose == Job::Purpose::Rebuild && status_of(files.file("started")).exists()) {
    job.purpose = Job::Purpose::Retry;
  }
  write_file(files.file("started"), "");
  job.is_remote = true;
  // When Slurm ends a job, the site's KillWait says how long it may take to save.
  if (job.action.checkpoint && variables.find("SLURM_JOB_ID")) {
    job.grace_seconds = std::numeric_limits<double>::infinity();
  }
  const std::jthread watcher([&](const std::stop_token& stop) {
    const auto await = [&](const std::function<bool()>& condition) {
      while (!stop.stop_requested() && !condition()) {
        usleep(100'000);
      }
      return !stop.stop_requested();
    };
    if (await([&] { return status_of(files.file("cancel")).exists(); }) && interrupt_count() == 0) {
      kill(getpid(), SIGTERM);
    }
    const double deadline = steady_seconds() + Job::kUsualGraceSeconds;
    if (job.grace_seconds > Job::kUsualGraceSeconds && await([&] { return steady_seconds() > deadline; })) {
      kill(getpid(), SIGTERM);
    }
  });

  JobFolderListener listener(files);
  FileDigests digests(folder + "/file-digests");
  Store store(folder + "/store", digests);
  Worker worker(spawner, store, variables, top,
                {.top = top, .notice = [&](const std::string& text) { listener.notice(text); }});
  JobEnd end;
  try {
    std::vector<FileLock> gpu_locks;
    job.derive_key();
    job.log_path = store.scratch_path();
    job.gpus = take_gpus(job.action.gpus, folder, variables, gpu_locks);
    const Strings other_node{
        read_link("/proc/self/exe"), std::string(kRemoteCommand), "node", folder, top, name};
    const auto run = [&] {
      return job.action.nodes > 1 ? run_on_slurm_nodes(job, other_node, listener, worker)
                                  : worker.run(job, listener);
    };
    run_and_store(job, store, run, end);
  } catch (const Error& error) {
    end.outcome.fail(error);
  }
  if (!end.outcome.succeeded() && variables.find("SLURM_JOB_ID")) {
    usleep(500'000);  // Slurm signals every process, and the step may have been the first to die of it.
  }
  if (interrupt_count() == 0 || end.outcome.succeeded()) {
    const InterruptDeferral deferral;
    digests.save();
    end.notices = listener.notices;
    const auto uncollected = [&] { return uncollected_blobs(folder, store.layout()); };
    for (const std::string& notice : apply_size_cap(store.layout(), submission.largest_store, uncollected)) {
      end.notices.push_back(fmt::format("on {}: {}", host_name(), notice));
    }
    replace_file(files.file("outcome"), seal(end));
    end.outcome.conclude();
  }
  // The build may submit it again as soon as it has read the outcome.
  lock.reset();
}

void run_other_node(const std::string& folder, const std::string& top, const std::string& name,
                    Spawner& spawner, const Variables& variables) {
  catch_interrupts();
  Job job = decode<Submission>(read_file(JobFolder(folder, name).file("job"))).value().job;
  FileDigests digests(folder + "/file-digests");
  Store store(folder + "/store", digests);
  Worker worker(spawner, store, variables, top, {.top = top, .notice = [](const std::string& /*text*/) {}});
  std::vector<FileLock> gpu_locks;
  job.derive_key();
  job.is_remote = true;
  job.gpus = take_gpus(job.action.gpus, folder, variables, gpu_locks);
  join_slurm_nodes(job, worker);
}

}  // namespace mlbuild
