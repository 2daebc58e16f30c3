#include "executors/remote/remote_executor.h"

#include <fmt/format.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "cache/workspace_inputs.h"
#include "os/process/interrupt.h"

namespace mlbuild {

RemoteExecutor::RemoteExecutor(const ClusterContext& site, Worker& worker, std::unique_ptr<Cluster> cluster)
    : settings_(site.settings),
      folder_(site.folder),
      store_(site.store),
      environments_(worker.environments()),
      validator_(worker.validator()),
      names_(site.folder),
      cluster_(std::move(cluster)),
      pool_(static_cast<int>(cluster_->slots())),
      capacity_([this] { return cluster_->capacity(); }),
      trainer_([this] { return cluster_->trainer(); }) {}

const Trainer& RemoteExecutor::trainer() {
  const std::optional<Trainer>& trainer = trainer_.get();
  if (!trainer) {
    throw failure(
        fmt::format("it needs the trainer, and the mlbuild of the executor {} has none", settings_.name),
        "that takes mlbuild[torch] here, and a python3 with the same release of PyTorch there; or name "
        "another `mlbuild`");
  }
  return *trainer;
}

Strings RemoteExecutor::host_differences(const Digest& set, const ObservedInputs& inputs) {
  const std::lock_guard lock(mutex_);
  if (!inputs.empty() && !differences_.contains(set)) {
    Strings differences;
    retry_while_disconnected([&] { differences = cluster_->host_differences(encode(inputs)); });
    for (std::string& difference : differences) {
      difference += " on " + settings_.name;
    }
    differences_[set] = std::move(differences);
  }
  return differences_[set];
}

Outcome RemoteExecutor::run(const Job& job, JobListener& listener) {
  const double began = steady_seconds();
  try {
    Submission submission{job, settings_.max_size};
    if (job.action.environment && cluster_->shares_files()) {
      submission.job.environment = environments_.provide(job.environment_to_install());
    }
    const double environment_seconds = steady_seconds() - began;
    Outcome outcome = follow_to_its_end(job, submission, listener);
    outcome.times.environment += environment_seconds;
    return outcome;
  } catch (const SourceChanged&) {
    throw;
  } catch (const Error& error) {
    Outcome outcome{.times = {.run = steady_seconds() - began}};
    outcome.fail(error);
    return outcome;
  }
}

Outcome RemoteExecutor::follow_to_its_end(const Job& job, const Submission& submission,
                                          JobListener& listener) {
  const auto name = std::make_shared<const JobNames::Claim>(names_.claim(job));
  while (true) {
    RemoteJob remote(job, listener, *cluster_, store_, name->text, settings_.name);
    const bool picked_up = remote.start(submission);
    Outcome outcome = remote.follow();
    outcome.release = [this, name, release = remote.releaser(), succeeded = outcome.succeeded()] {
      release();
      // After a failure, the next build needs the same name to find a pod's checkpoint.
      if (succeeded) {
        names_.forget(*name);
      }
    };
    try {
      require_valid(job, picked_up, remote, outcome);
      remote.fetch_files(outcome);
      note_success(outcome);
      return outcome;
    } catch (const ConnectionLost&) {
      throw;
    } catch (const Error& error) {
      throw_if_interrupted();
      // Trouble on this side, such as a full disk, leaves the job for the next build to collect.
      if (!picked_up || error.system_code != 0) {
        throw;
      }
      listener.notice(
          fmt::format("{} runs anew, as that job is of no use: {}", job.action.label, error.what()));
      remote.releaser()();
      remove_tree(job.log_path);
    }
  }
}

/// A job that was picked up began before this build, perhaps with other code, another `setup` or other
/// packages.
void RemoteExecutor::require_valid(const Job& job, bool picked_up, RemoteJob& remote, Outcome& outcome) {
  if (outcome.workspace_inputs) {
    if (!outcome.shown) {
      throw failure("it does not say which files it was shown");
    }
    remote.fetch_sources(outcome);
    // The worker has found that the earlier texts behind its checkpoint make no difference. Those texts, or a
    // Python to compare them with, may not be here.
    const auto as_shown =
        std::make_shared<const ObservedInputs>(as_they_are_now(*outcome.workspace_inputs, *outcome.shown));
    if (!job.exact &&
        !validator_.validate({.workspace = InputSet::of(outcome.workspace_inputs)}, {&job}).holds()) {
      outcome.workspace_inputs = as_shown;
    }
    if (changed_inputs(*as_shown, *job.action.readable).empty()) {
      outcome.shown.reset();
    }
  }
  const Evidence evidence{
      .workspace = InputSet::of(outcome.workspace_inputs),
      .host = InputSet::of(picked_up && outcome.succeeded() ? outcome.host_inputs : nullptr)};
  if (const Validity validity = validator_.validate(evidence, {&job, this}); !validity.holds()) {
    throw failure(join(texts_of(validity.changes), "; "));
  }
}

void RemoteExecutor::note_success(const Outcome& outcome) {
  if (!outcome.succeeded()) {
    return;
  }
  if (outcome.observed) {
    remove_tree(unwatched_file());
  } else {
    make_folders(folder_);
    write_file(unwatched_file(), "");
  }
  const std::string host_inputs = encode(*outcome.host_inputs);
  cluster_->note_holding(host_inputs);
  const std::lock_guard lock(mutex_);
  differences_[Digest::of(host_inputs)].clear();
}

bool RemoteExecutor::cancel(const std::string& run) {
  const std::optional<JobNames::Claim> name = names_.claim_lost(run);
  if (name) {
    cluster_->open_job(name->text)->cancel();
  }
  return name.has_value();
}

}  // namespace mlbuild
