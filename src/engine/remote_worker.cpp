#include "engine/remote_worker.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/encoding.h"
#include "base/path.h"
#include "engine/describer.h"
#include "engine/recorded_action.h"
#include "engine/run.h"
#include "executors/remote_server.h"
#include "os/interrupt.h"
#include "os/machine.h"
#include "store/failed_runs.h"
#include "store/gc.h"

namespace mlbuild {
namespace {

/// Writes what happens into the job's folder.
class JobWitness : public BuildDisplay, public UnrecordedHistory {
 public:
  explicit JobWitness(const JobFolder& job)
      : job_(job), log_(open_file(job.file("log"), O_WRONLY | O_CREAT | O_APPEND)) {}

  JobOutcome outcome;

  void step_started(const Action& /*action*/, const Strings& /*reasons*/) override {}
  void step_staged(const Target& /*target*/, const std::string& /*output_folder*/) override {}
  void target_finished(const TargetReport& /*report*/) override {}
  void step_output(const Target& /*target*/, std::string_view bytes) override {
    write_all(log_, bytes, "the job's log");
  }
  void step_progress(const Target& /*target*/, const Progress& progress) override {
    replace_file(job_.file("progress"), encode(progress));
  }
  void notice(const std::string& text) override { outcome.notices.push_back(text); }

  void run_ended(RunDetails details) override {
    outcome.record = std::move(details.record);
    outcome.history = std::move(details.history);
    outcome.host_inputs = details.host_inputs ? *details.host_inputs : ObservedInputs();
  }

 private:
  const JobFolder& job_;
  Descriptor log_;
};

/// Jobs on one machine know of each other only through these locks.
Strings take_gpus(size_t count, const std::string& folder, std::vector<FileLock>& locks) {
  const Strings all = count > 0 ? find_gpus() : Strings();
  if (all.size() < count) {
    throw failure(
        fmt::format("it asks for {}, and {} offers {}", counted(count, "GPU"), host_name(), all.size()));
  }
  // Slurm has chosen them already.
  if (environment_variable("SLURM_JOB_ID")) {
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

void complete(RecordedAction& recorded, const Bundle& bundle, BuildContext& context) {
  Target& target = recorded.target;
  Action& action = recorded.action;
  target.caches = bundle.caches;
  target.checkpoint = bundle.checkpoint;
  target.grows = bundle.grows;
  target.timeout = bundle.timeout;
  for (const Fact& variable : bundle.passed) {
    action.passed[variable.name] = variable.value;
  }
  if (!bundle.environments.empty()) {
    action.environment = std::make_shared<const PinnedEnvironment>(bundle.environments[0]);
  }
  action.trainer = target.environment == Target::Environment::Trainer ? &context.trainer.get() : nullptr;
  if (manifest_of(action).text() != action.manifest.text()) {
    throw failure(fmt::format("{} would not run it as it was described: it has another mlbuild or trainer",
                              host_name()),
                  "install the same build on all of the executor's machines");
  }
}

void run_bundle(const Bundle& bundle, BuildContext& context, JobOutcome& outcome) {
  RecordedAction recorded(bundle.record);
  complete(recorded, bundle, context);
  std::vector<FileLock> gpu_locks;
  const Operator who = Operator::find();
  RunRequest request{recorded.action,
                     who,
                     take_gpus(recorded.action.gpus, context.places.state, gpu_locks),
                     {},
                     bundle.afresh};
  request.delivery = RunRequest::Delivery::Store;
  request.run = bundle.record.result.run;
  request.environment = bundle.installed.empty() ? nullptr : bundle.installed.data();
  Cache cache(context);
  const FileLock lock = context.store.layout().lock_key(recorded.action.key, {});
  const TargetReport report = run_once(context, cache, request);
  outcome.hints = report.hints;
  outcome.warnings = report.warnings;
  outcome.changed_host_file = report.changed_host_file;
  outcome.environment_seconds = report.times.environment;
  const std::string failed = failed_run_folder(context.store.layout(), request.run);
  if (const std::string left = join_path(failed, kLeftovers);
      interrupt_count() == 0 && status_of(left).exists()) {
    const Scan scan = scan_output(left, context.digests);
    context.store.put_moved(left, scan, false);
    outcome.leftovers = scan.content;
    remove_tree(failed);
  }
  remove_tree(context.places.logs + "/" + request.run);
}

}  // namespace

void run_remote_job(const std::string& folder, const std::string& top, const std::string& job,
                    Spawner& spawner) {
  const JobFolder files(folder, job);
  catch_interrupts();
  std::optional<FileLock> lock = FileLock::acquire(files.locks, files.slot, FileLock::Mode::Exclusive);
  Bundle bundle = decode<Bundle>(read_file(files.file("bundle"))).value();
  // A requeued job keeps the checkpoint that it has made itself.
  bundle.afresh = bundle.afresh && !status_of(files.file("started")).exists();
  write_file(files.file("started"), "");
  const std::jthread watcher([&](const std::stop_token& stop) {
    for (; !stop.stop_requested() && interrupt_count() == 0; usleep(100'000)) {
      if (status_of(files.file("cancel")).exists()) {
        kill(getpid(), SIGTERM);
        return;
      }
    }
  });

  JobWitness witness(files);
  BuildContext context({top, top, folder, folder + "/store", folder + "/out", folder + "/logs"}, {}, spawner,
                       witness, witness);
  try {
    run_bundle(bundle, context, witness.outcome);
  } catch (const Error& error) {
    witness.outcome.record.error = error.what();
    witness.outcome.hints = error.hint().empty() ? Strings() : Strings{error.hint()};
  }
  if (witness.outcome.record.status != "done" && environment_variable("SLURM_JOB_ID")) {
    usleep(500'000);  // Slurm signals every process, and the step may have been the first to die of it.
  }
  if (interrupt_count() == 0) {
    context.digests.save();
    const StoreLayout& store = context.store.layout();
    const auto uncollected = [&] { return uncollected_blobs(folder, store); };
    for (const std::string& notice : apply_size_cap(store, bundle.largest_store, uncollected)) {
      witness.notice(fmt::format("on {}: {}", host_name(), notice));
    }
    replace_file(files.file("outcome"), seal(witness.outcome));
  }
  // The build may submit it again as soon as it has read the outcome.
  lock.reset();
}

}  // namespace mlbuild
