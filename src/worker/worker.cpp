#include "worker/worker.h"

#include <fmt/format.h>

#include "base/clock.h"
#include "base/path.h"
#include "cache/file_order.h"
#include "cache/workspace_use.h"
#include "os/gpu/gpus.h"
#include "os/machine.h"
#include "os/process/interrupt.h"
#include "store/run_folders.h"
#include "worker/checkpoint.h"
#include "worker/outputs/leftovers.h"
#include "worker/outputs/output_collection.h"
#include "worker/outputs/output_storage.h"

namespace mlbuild {

Worker::Worker(Spawner& spawner, Store& store, const Variables& variables, const std::string& root,
               Environments::Site site)
    : store_(store),
      variables_(variables),
      host_(site.top, store, variables, root),
      runner_(spawner, store, host_, variables, root),
      environments_(store, std::move(site), std::bind_front(&StepRunner::run_in_image, &runner_)),
      analyzer_(store, std::bind_front(&Worker::python_folders, this)),
      trainer_(Trainer::find) {}

Strings Worker::host_differences(const Digest& set, const ObservedInputs& inputs) {
  if (!redirect_host_path) {
    return host_.differences(set, inputs);
  }
  ObservedInputs redirected = inputs;
  const HostView& view = host_.view();
  for (ObservedInput& input : redirected) {
    const std::string path = input.name.starts_with(kOutside)
                                 ? normal_path(outside_path(input.name, view.workspace_top(), view.home()))
                                 : input.name;
    const bool is_path = path.starts_with('/') && !path.starts_with("//");
    if (const std::string other = is_path ? redirect_host_path(path) : path; other != path) {
      input.name = outside_name(other);
    }
  }
  return host_.differences(set, redirected);
}

Strings Worker::python_folders(const Job& job) {
  const std::string environment = job.environment ? job.environment->prefix
                                  : job.action.environment
                                      ? environments_.find_packages(job.action.environment->pins)
                                      : host_.view(job.action).uv_venv();
  Strings folders = host_.view().search_path();
  if (!environment.empty()) {
    folders.insert(folders.begin(), join_path(environment, "bin"));
  }
  return folders;
}

Attempt Worker::prepare(const Job& job, JobListener& listener) {
  Attempt attempt{job, listener, variables_, job.environment};
  if (job.action.environment && !attempt.environment) {
    attempt.environment = environments_.provide(job.environment_to_install());
  }
  if (job.action.trainer) {
    attempt.trainer = &trainer();
    if (attempt.trainer->identity != job.action.trainer) {
      throw failure(host_name() + " would not run it as it was described: it has another trainer",
                    "install the same build on all of the executor's machines");
    }
  }
  if (const std::string missing = job.gpus.empty() ? "" : make_gpu_devices(variables_); !missing.empty()) {
    listener.notice(missing);
  }
  return attempt;
}

Outcome Worker::run(const Job& job, JobListener& listener) {
  Outcome outcome;
  std::unique_ptr<StepFolder> step;
  try {
    const double began = steady_seconds();
    Attempt attempt = prepare(job, listener);
    outcome.times.environment = steady_seconds() - began;

    std::shared_ptr<Checkpoint> checkpoint;
    const bool follows = job.node != nullptr && job.node->place.rank > 0;
    if (job.action.checkpoint && follows) {
      attempt.checkpoint = {job.node->checkpoint + "/kept", job.node->checkpoint + "/trace"};
    } else if (job.action.checkpoint) {
      checkpoint = std::make_shared<Checkpoint>(job, store_, host_, validator_, *this);
      attempt.checkpoint = checkpoint->files();
      attempt.resumption = outcome.resumption = checkpoint->resumption();
      attempt.on_tainted = [&](const std::string& path) {
        checkpoint->spoil(printable(path) + " was written to while it ran");
      };
    }
    if (job.node != nullptr) {
      job.node->begin(checkpoint ? checkpoint->files().folder : "");
    }
    step = runner_.run(attempt, outcome);
    outcome.times.run = steady_seconds() - began - outcome.times.environment;

    const InterruptDeferral deferral;
    if (checkpoint) {
      checkpoint->close(outcome);
    }
    // Nobody asked for a stopped trial to go on, and a script may not resume to the same result.
    if (checkpoint && outcome.status == RunStatus::Stopped) {
      checkpoint->keep_as_leftovers(job.run + "-checkpoint");
      checkpoint->remove();
    }
    if (outcome.succeeded() && !follows) {
      outcome.file_order = order_seen(job, outcome.workspace_inputs.get());
      store_outputs(job.action, step->path(), store_, outcome, host_.view(job.action).installations(),
                    step->staged.files.test());
    }
    if (checkpoint && outcome.is_reusable(job)) {
      // A failure here fails no step: the result is worth more than the longer training that it could start.
      try {
        outcome.checkpoint = checkpoint->store(outcome);
      } catch (const Error& error) {
        outcome.warnings.push_back(
            fmt::format("its checkpoint is not kept for a longer training: {}", error.what()));
      }
    }
    if (checkpoint && outcome.succeeded()) {
      // A script's own checkpoint is among its outputs or leftovers.
      const bool is_stored = outcome.checkpoint.is_folder() || job.action.script_checkpoint;
      outcome.release = [checkpoint, is_stored, run = job.run] {
        if (!is_stored) {
          checkpoint->keep_as_leftovers(run + "-checkpoint");
        }
        checkpoint->remove();
      };
    }
  } catch (const SourceChanged&) {
    throw;
  } catch (const Error& error) {
    outcome.fail(error);
    outcome.has_leftovers = !step && status_of(run_folder(store_.layout(), job.run)).exists();
  }
  if (step) {
    keep_what_it_wrote(job, *step, outcome);
  }
  return outcome;
}

void Worker::keep_what_it_wrote(const Job& job, StepFolder& step, Outcome& outcome) {
  const InterruptDeferral deferral;
  step.stays_whole = job.keeps_failed_folder && outcome.status == RunStatus::Failed;
  try {
    outcome.has_leftovers = step.keep_leftovers(job, outcome.outputs);
  } catch (const Error& error) {
    outcome.has_leftovers = true;
    outcome.warnings.push_back(fmt::format("its whole folder is kept until gc: {}", error.what()));
  }
  if (step.stays_whole) {
    outcome.hints.push_back("its folder is kept at " + printable(step.path()));
  }
}

DiscoveryRun Worker::discover(Job job, JobListener& listener) {
  DiscoveryRun discovery{.job = std::move(job), .started_ms = unix_milliseconds()};
  const double began = steady_seconds();
  discovery.step = runner_.run(prepare(discovery.job, listener), discovery.outcome);
  discovery.outcome.times.run = steady_seconds() - began;
  discovery.written =
      written_files(join_path(discovery.step->path(), kWorkTree), discovery.step->staged.files);
  return discovery;
}

Outcome Worker::conclude(DiscoveryRun& discovery, const Job& job) {
  const InterruptDeferral deferral;
  Outcome outcome = discovery.outcome;
  StepFolder& step = *discovery.step;
  try {
    if (status_of(discovery.job.log_path).exists()) {
      rename_file(discovery.job.log_path, job.log_path);
    }
    Job as_run = job;
    as_run.credentials.passed = discovery.job.credentials.passed;
    outcome.workspace_inputs = std::make_shared<const ObservedInputs>(
        workspace_use(as_run, step.trace, outcome.observed, job.view.frozen_ns, job.readable_folder, store_)
            .inputs);
    keep_small_inputs(job, store_);
    outcome.file_order = order_seen(job, outcome.workspace_inputs.get());
    collect_outputs(job.action, step, outcome);
    store_outputs(job.action, step.path(), store_, outcome, host_.view(job.action).installations(),
                  step.staged.files.test());
  } catch (const Error& error) {
    outcome.fail(error);
  }
  keep_what_it_wrote(job, step, outcome);
  const std::string folder = step.path();
  discovery.step.reset();
  if (outcome.has_leftovers) {
    rename_file(folder, run_folder(store_.layout(), job.run));
  }
  return outcome;
}

bool Worker::set_aside(DiscoveryRun& discovery) {
  keep_what_it_wrote(discovery.job, *discovery.step, discovery.outcome);
  discovery.step.reset();
  return discovery.outcome.has_leftovers;
}

int Worker::open_shell(const Job& job, JobListener& listener) {
  Attempt attempt = prepare(job, listener);
  if (job.action.checkpoint) {
    attempt.checkpoint = {store_.scratch_path(), {}};
    make_folders(attempt.checkpoint->folder + "/checkpoint");
  }
  return runner_.open_shell(attempt);
}

}  // namespace mlbuild
