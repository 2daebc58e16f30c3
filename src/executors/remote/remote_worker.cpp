#include "executors/remote/remote_worker.h"

#include <fmt/format.h>

#include "base/path.h"
#include "cache/lazy_files.h"
#include "cache/recording.h"
#include "cache/workspace_inputs.h"
#include "os/gpu/gpus.h"
#include "os/machine.h"
#include "os/process/interrupt.h"
#include "os/process/wait_notice.h"
#include "store/run_folders.h"

namespace mlbuild {
namespace {

/// Waits until that many of the machine's GPUs are free. Jobs know of each other only through the locks.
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

/// Stores the result here too, so that a longer training can start from its checkpoint.
void store_result(const Job& job, Store& store, JobEnd& end) {
  Outcome& outcome = end.outcome;
  outcome.host = host_name();
  outcome.facts.push_back({"processor", processor_model()});
  if (outcome.workspace_inputs) {
    outcome.shown = std::make_shared<const Tree>(
        used_part(*outcome.workspace_inputs, *tree_shown(job, *outcome.workspace_inputs)));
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

}  // namespace

int run_remote_worker(RemoteFolder& folder, Transport& transport, Spawner& spawner) {
  std::optional<Job> received = transport.receive();
  if (!received) {
    return 0;
  }
  const WorkerPlace place = transport.place();
  Job& job = *received;
  job.derive_key();
  job.is_remote = true;
  job.cpu_share.decide_here(place.variables);
  job.log_path = folder.store.scratch_path();
  if (job.action.checkpoint) {
    job.grace_seconds = std::max(job.grace_seconds, place.grace_seconds);
  }
  const auto notice = [&](const std::string& text) { transport.notice(text); };
  const WaitListener activities(notice);
  Worker worker(spawner, folder.store, place.variables, place.top,
                {.top = place.top, .own_image = place.own_image});

  JobEnd end;
  try {
    // A job that the cluster has started again keeps the checkpoint that it has made itself.
    if (transport.prepare(job) && job.purpose == Job::Purpose::Rebuild) {
      job.purpose = Job::Purpose::Retry;
    }
    std::vector<FileLock> gpu_locks;
    job.gpus = take_gpus(job.action.gpus, folder.path, place.variables, gpu_locks);
    if (place.is_follower) {
      transport.follow(job, worker);
      return 0;
    }
    const FileLock lock = folder.store.layout().lock_key(job.snapshot_key(), {});
    end.outcome = job.action.nodes > 1 ? transport.lead(job, worker) : worker.run(job, transport);
    store_result(job, folder.store, end);
  } catch (const Error& error) {
    if (place.is_follower) {
      throw;  // Only node 0 delivers an ending.
    }
    end.outcome.fail(error);
  }
  return transport.deliver(job, end);
}

}  // namespace mlbuild
