#include "executors/slurm/slurm_queue.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/units.h"
#include "executors/remote/remote_server.h"
#include "os/machine.h"
#include "os/process/interrupt.h"
#include "os/process/program.h"

namespace mlbuild {
namespace {

using State = QueueState::State;

constexpr double kCommandSeconds = 120;

}  // namespace

std::string ask_slurm(Strings words, const std::string& doing, bool interruptible) {
  words.insert(words.begin(),
               {"bash", "-c", R"(unset ${!SQUEUE_@} ${!SINFO_@} ${!SCANCEL_@}; exec "$@")", "mlbuild"});
  return output_of({.words = words, .timeout = kCommandSeconds, .interruptible = interruptible}, doing);
}

SlurmQueue::SlurmQueue(const ClusterContext& site)
    : site_(site),
      folder_(site.settings.folder.empty() ? site.folder : folder_named(site.settings.folder, site.top)) {}

/// A later build finds the job by this, so nothing has to be written down between submitting and a kill.
std::string SlurmQueue::job_name(const std::string& name) const {
  return "mlbuild-" + Digest::of(folder_ + name).hex().substr(0, 16);
}

void SlurmQueue::submit(const std::string& name, const Strings& flags, std::string_view verb) {
  Strings words{"sbatch", "--parsable", "--requeue", "--export=ALL"};
  if (!site_.settings.partition.empty()) {
    words.push_back("--partition=" + site_.settings.partition);
  }
  words.insert(words.end(), flags.begin(), flags.end());
  words.insert(words.end(), {"--job-name=" + job_name(name), "--output=/dev/null"});
  // Slurm would run a job whose folder is missing somewhere else, and call it completed.
  const std::string script =
      fmt::format("#!/bin/bash\ncd {} || exit\nexec >>said 2>&1\n{}\nexec {} {} {} {} {} {}\n",
                  shell_word(JobFolder(folder_, name).path), setup_script(site_.settings),
                  shell_word(read_link("/proc/self/exe")), kRemoteCommand, verb, shell_word(folder_),
                  shell_word(site_.top), name);
  const std::lock_guard lock(mutex_);
  const Completion sbatch =
      run_program({.words = words, .input = script, .timeout = kCommandSeconds, .interruptible = false});
  if (sbatch.status != 0) {
    const std::string message = "submitting to Slurm failed:\n        " + sbatch.error_output();
    if (contains(lowercase(sbatch.err), "gres") || contains(lowercase(sbatch.err), "gpu")) {
      throw GpusRefused(message);
    }
    throw failure(message);
  }
  const std::string id = sbatch.out.substr(0, sbatch.out.find(';'));
  jobs_[job_name(name)] = {parse_number(trim(id)).value_or(0), {State::Queued, ""}};
  last_submitted_ = steady_seconds();
}

QueueState SlurmQueue::queue_state(const std::string& name) {
  const std::lock_guard lock(mutex_);
  refresh();
  if (!trouble_.empty()) {
    return {State::Unknown, trouble_};
  }
  const auto found = jobs_.find(job_name(name));
  return found != jobs_.end() ? found->second.queue_state
                              : QueueState{State::Gone, "Slurm no longer knows it", kNetworkFilesystemDelay};
}

void SlurmQueue::cancel(const std::string& name) {
  ask_slurm({"scancel", "--user=" + user_name(), "--name=" + job_name(name)}, "cancelling the Slurm job",
            false);
}

/// One poll covers all jobs. It comes less often the longer nothing has been submitted.
void SlurmQueue::refresh() {
  const double now = steady_seconds();
  if (now < last_polled_ + std::clamp((now - last_submitted_) / 20, 0.5, 15.0)) {
    return;
  }
  try {
    const std::string listing = ask_slurm(
        {"squeue", "--noheader", "--all", "--states=all", "--user=" + user_name(), "--format=%j|%i|%T|%r"},
        "squeue");
    jobs_.clear();
    for (const std::string_view line : split(listing, '\n')) {
      note(split(line, '|'));
    }
    trouble_.clear();
  } catch (const Error& error) {
    throw_if_interrupted();
    trouble_ = error.what();
  }
  last_polled_ = steady_seconds();
}

void SlurmQueue::note(const std::vector<std::string_view>& columns) {
  constexpr double kLastWriteSeconds = 3;
  if (columns.size() != 4 || !columns[0].starts_with("mlbuild-")) {
    return;
  }
  const std::string_view state = columns[2];
  const Strings ended{"COMPLETED", "CANCELLED",     "FAILED",    "TIMEOUT", "NODE_FAIL",
                      "PREEMPTED", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE"};
  Listed listed{parse_number(columns[1]).value_or(0),
                {State::Queued,
                 columns[3] == "None" ? "" : fmt::format("Slurm job {} waits: {}", columns[1], columns[3])}};
  listed.queue_state.lacks_gpus = contains(columns[3], "MinGRES");
  if (contains(ended, state)) {
    listed.queue_state = {State::Gone, fmt::format("Slurm job {} is {}", columns[1], state),
                          state == "COMPLETED" ? kNetworkFilesystemDelay : kLastWriteSeconds,
                          state == "TIMEOUT" || state == "PREEMPTED" || state == "NODE_FAIL"};
  } else if (state == "RUNNING" || state == "COMPLETING") {
    listed.queue_state = {State::Running, ""};
  }
  if (Listed& known = jobs_[std::string(columns[0])]; listed.id >= known.id) {
    known = listed;
  }
}

}  // namespace mlbuild
