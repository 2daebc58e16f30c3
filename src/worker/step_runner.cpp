#include "worker/step_runner.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <poll.h>
#include <sys/stat.h>
#include <array>
#include <csignal>
#include <cstring>

#include "base/clock.h"
#include "base/embedded_file.h"
#include "base/path.h"
#include "cache/python/python_edit_analyzer.h"
#include "cache/workspace_use.h"
#include "environment/host/uv_project.h"
#include "os/process/interrupt.h"
#include "sandbox/landlock.h"
#include "store/run_folders.h"
#include "worker/environment_spec.h"
#include "worker/hints.h"
#include "worker/network_use.h"
#include "worker/node.h"
#include "worker/outputs/output_collection.h"
#include "worker/outputs/output_places.h"
#include "worker/outputs/share_lookups.h"
#include "worker/refusals.h"
#include "worker/script_checkpoint.h"
#include "worker/step_monitor.h"

namespace mlbuild {

extern const EmbeddedFiles python_hook_files;

namespace {

int exit_code(const SandboxExit& exit) {
  return WIFSIGNALED(exit.wait_status) ? 128 + WTERMSIG(exit.wait_status) : WEXITSTATUS(exit.wait_status);
}

std::optional<Error> error_of(const SandboxExit& exit) {
  if (!exit.error.empty()) {
    return failure(exit.error);
  }
  if (exit.wait_status == 0) {
    return std::nullopt;
  }
  const std::string hint =
      exit_code(exit) == 128 + SIGKILL ? "the system kills a step that way when memory runs out" : "";
  if (WIFSIGNALED(exit.wait_status)) {
    const int number = WTERMSIG(exit.wait_status);
    return failure(fmt::format("ended by signal {} ({})", number, strsignal(number)), hint);
  }
  return failure(fmt::format("exit status {}", exit_code(exit)), hint);
}

/// An overlay cannot rename a folder, and gzip and xz refuse a file with several names.
bool minds_a_mount(std::string_view log) {
  return contains(log, "cross-device link") || contains(log, " other link") || contains(log, "one hard link");
}

/// A script looks for a folder before it makes it.
Strings sought_paths(const StepFolder& step) {
  Strings paths;
  for (const Access& access : step.trace) {
    if (access.kind == Access::Kind::Sought &&
        (access.path.starts_with("../../../") ||
         !status_of(join_path(join_path(step.path(), kWorkTree), access.path)).is_folder())) {
      paths.push_back(access.path);
    }
  }
  return paths;
}

/// For a step that was given one venv for every `uv run`.
std::optional<Error> wrong_uv_project(const Attempt& attempt, const StepFolder& step, const HostView& view,
                                      const std::string& root) {
  if (attempt.job.is_remote || attempt.variables.find("UV_PROJECT_ENVIRONMENT") ||
      !contains(step.spec.environment, "UV_PROJECT_ENVIRONMENT=" + view.uv_venv())) {
    return std::nullopt;
  }
  for (const Access& access : step.trace) {
    if (access.kind != Access::Kind::UvRun) {
      continue;
    }
    const std::string start = uv_search_start({{access.detail}}, path_from(root, access.path));
    if (const std::string project = find_uv_project(start, view.workspace_top());
        project != view.uv_project() && is_within(start, view.workspace_top())) {
      return failure(fmt::format("a `uv run` in the project {} was given the venv {}", printable(project),
                                 printable(view.uv_venv())),
                     fmt::format("give {} a may_read that covers both projects", attempt.job.action.label));
    }
  }
  return std::nullopt;
}

std::string fallback_notice(const SandboxAbilities& abilities) {
  return fmt::format(
      "namespaces are denied here ({}), so steps run on copies, {}; see `mlbuild doctor`", abilities.denial,
      abilities.isolation == Isolation::Landlock ? "confined by Landlock"
                                                 : "and without Landlock they are not confined");
}

/// A folder of this user's with a short path, or null.
std::unique_ptr<ScratchFolder> make_short_paths() {
  for (const char* shared : {"/tmp", "/dev/shm"}) {
    const std::string area = fmt::format("{}/mlbuild-{}", shared, geteuid());
    mkdir(area.c_str(), 0700);
    struct stat status{};
    if (lstat(area.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid()) {
      return std::make_unique<ScratchFolder>(area);
    }
  }
  return nullptr;
}

}  // namespace

StepRunner::StepRunner(Spawner& spawner, Store& store, Host& host, const Variables& variables,
                       std::string root)
    : spawner_(spawner),
      store_(store),
      host_(host),
      variables_(variables),
      root_(std::move(root)),
      shared_folder_([this, &store] {
        std::string folder = store.scratch_path();
        make_folders(join_path(folder, "anchor"));
        make_folders(join_path(folder, "python"));
        for (const EmbeddedFile& file : python_hook_files) {
          write_file(fmt::format("{}/python/{}", folder, file.name), file.text);
        }
        write_file(join_path(folder, "python/workspace"), root_);
        return folder;
      }),
      short_paths_(make_short_paths),
      abilities_([this] { return probe(); }) {}

SandboxSite StepRunner::site(Isolation isolation, const Action& action) const {
  const bool shortens = isolation != Isolation::Namespaces && short_paths_.get();
  return {isolation,
          host_.view(action),
          store_,
          join_path(shared_folder_.get(), "anchor"),
          join_path(shared_folder_.get(), "python"),
          shortens ? short_paths_.get()->new_path() : "",
          root_};
}

Staging StepRunner::staging_for(Isolation isolation) const {
  if (isolation != Isolation::Namespaces) {
    return Staging::Copies;
  }
  return overlays_denied_ ? Staging::Mounts : Staging::Overlays;
}

SandboxAbilities StepRunner::probe() const {
  SandboxAbilities found;
  const auto attempt = [&] {
    const SandboxSpec spec{.isolation = found.isolation,
                           .anchor = site(found.isolation).anchor,
                           .host = host_.view().folders(),
                           .command = {"true"},
                           .working_folder = "/"};
    const Descriptor null = open_file("/dev/null", O_RDWR);
    return spawner_.start(spec, {null.get(), null.get(), null.get(), null.get()}).wait();
  };
  SandboxExit exit = attempt();
  if (exit.denied) {
    found.denial = exit.error;
    found.isolation = landlock_available() ? Isolation::Landlock : Isolation::None;
    exit = attempt();
  }
  found.observes = exit.observed;
  return found;
}

/// Puts in the outcome what an observed step used. Gives an error if it did not get that as it should have.
std::optional<Error> StepRunner::note_use(const Attempt& attempt, const StepFolder& step,
                                          const SandboxExit& exit, Outcome& outcome) {
  const Job& job = attempt.job;
  WorkspaceUse use = workspace_use(job, step.trace, exit.observed, job.view.frozen_ns,
                                   join_path(step.path(), kWorkTree), store_);
  // The step was stopped before it learnt anything of that, so its checkpoint still holds.
  std::erase_if(use.inputs, [&](const ObservedInput& input) {
    return exit.refusal && !exit.refusal.path.empty() && is_within(input.name, exit.refusal.path);
  });
  outcome.workspace_inputs = std::make_shared<const ObservedInputs>(std::move(use.inputs));
  if (!use.changed.empty()) {
    attempt.on_tainted(use.changed);
    return explain({Refusal::Kind::Changed, use.changed}, job, root_, outcome);
  }
  std::optional<Error> error;
  for (const std::string& name : use.withheld) {
    error = explain({Refusal::Kind::Variable, name}, job, root_, outcome);
  }
  return error;
}

std::unique_ptr<StepFolder> StepRunner::run(const Attempt& attempt, Outcome& outcome) {
  // Trying first spares the usual case a probe.
  if (!namespaces_denied_) {
    if (std::unique_ptr<StepFolder> step = run_isolated(attempt, Isolation::Namespaces, outcome)) {
      return step;
    }
    // In a pod that is the usual thing.
    if (abilities().isolation != Isolation::Namespaces && !namespaces_denied_.exchange(true) &&
        !variables_.find("MLBUILD_POD")) {
      attempt.listener.notice(fallback_notice(abilities()));
    }
  }
  std::unique_ptr<StepFolder> step = run_isolated(attempt, abilities().isolation, outcome);
  if (!step) {
    throw failure("the kernel has begun to deny namespaces", "see `mlbuild doctor`");
  }
  return step;
}

std::unique_ptr<StepFolder> StepRunner::run_isolated(const Attempt& attempt, Isolation isolation,
                                                     Outcome& outcome, bool on_copies) {
  const Action& action = attempt.job.action;
  auto step = std::make_unique<StepFolder>(spares_, attempt.job.run);
  const std::string& folder = step->path();
  const Staged& staged = step->staged =
      stage(attempt.job, folder, store_, on_copies ? Staging::OverlaysAndCopies : staging_for(isolation));
  if (action.readable && attempt.checkpoint) {
    keep_python_files(attempt.job, join_path(folder, kWorkTree), store_);
  }
  InputWatch inputs(staged, store_.digests());
  SandboxSite place = site(isolation, action);
  place.observes = isolation == Isolation::Namespaces || abilities().observes;
  const SandboxSpec& spec = step->spec = describe_sandbox(attempt, folder, staged, place);
  if (attempt.checkpoint && action.script_checkpoint) {
    restore_script_checkpoint(action, attempt.checkpoint->folder, folder);
  }
  attempt.listener.started(attempt.resumption, join(folders_written_by(action, folder), " and "));

  const Descriptor trace_file =
      attempt.checkpoint ? open_file(attempt.checkpoint->trace, O_RDWR | O_CREAT | O_TRUNC) : memory_file();
  const int64_t started_ms = unix_milliseconds();
  auto [output, step_output] = make_pipe();
  StepMonitor monitor(attempt, folder, staged.files);
  StepNode* node = attempt.job.node;
  Sandbox sandbox =
      spawner_.start(spec,
                     {(spec.refuses_input ? memory_file() : open_file("/dev/null", O_RDONLY)).get(),
                      step_output.get(), step_output.get(), trace_file.get()},
                     node != nullptr ? node->place.loopback : nullptr);
  step_output.close();
  step->holds_unsorted_work = true;
  const SandboxExit exit = monitor.follow(sandbox, output, inputs);
  const auto start_over = [&] {
    step->holds_unsorted_work = false;
    step.reset();
  };
  if (exit.denied) {
    start_over();
    return nullptr;
  }
  if (exit.overlay_denied) {
    overlays_denied_ = true;
    start_over();
    return run_isolated(attempt, isolation, outcome);
  }
  // A step with any of these may already have done what must not be done twice.
  if (staged.has_stored_folder && exit.wait_status != 0 && !monitor.stopped() && !attempt.checkpoint &&
      !action.network && node == nullptr && minds_a_mount(monitor.log_tail())) {
    attempt.listener.notice(
        fmt::format("{} could not work in a mounted input, so it runs again on a copy", action.label));
    start_over();
    return run_isolated(attempt, isolation, outcome, true);
  }

  const InterruptDeferral deferral;
  std::optional<Error> error = monitor.stopped() ? monitor.stopped() : error_of(exit);
  if (exit.refusal && !monitor.stopped()) {
    error = explain(exit.refusal, attempt.job, root_, outcome);
  }
  if (node != nullptr) {
    node->exited(error.has_value());
  }
  outcome.facts = {{"sandbox", std::string(name_of(isolation))},
                   {"exit_code", std::to_string(exit_code(exit))},
                   {"peak_memory", std::to_string(exit.peak_memory)}};
  if (action.has_auto_cpus()) {
    outcome.facts.push_back({"cpus", std::to_string(attempt.job.threads())});
  }
  bool is_stopped = false;
  try {
    lseek(trace_file.get(), 0, SEEK_SET);
    const std::string trace = read_all(trace_file, "the step's trace");
    step->take_trace(trace);
    if (attempt.checkpoint) {
      save_script_checkpoint(action, attempt.checkpoint->folder, &staged.files);
    }
    monitor.report(outcome);
    Host::Usage usage = host_.usage(action, trace, exit.observed, started_ms);
    outcome.host_inputs = std::move(usage.inputs);
    if (const Strings names = host_.other_distributions(action, *outcome.host_inputs); !names.empty()) {
      outcome.facts.push_back({"python_packages", join(names, " ")});
    }
    outcome.changed_host_file = std::move(usage.changed);
    outcome.observed = exit.observed || action.is_in_image();
    outcome.sought = sought_paths(*step);

    if (action.readable) {
      const std::optional<Error> misuse = note_use(attempt, *step, exit, outcome);
      error = error && (monitor.stopped() || exit.refusal || !misuse) ? error : misuse;
    }
    if (const std::optional<Error> wrong = wrong_uv_project(attempt, *step, host_.view(action), root_);
        wrong && !monitor.stopped() && !exit.refusal) {
      error = wrong;
    }
    const std::optional<Error> of_other_node = node != nullptr ? node->gather(outcome) : std::nullopt;
    error = of_other_node ? of_other_node : error;

    const EndedStep scene{attempt, *step, error.has_value(), monitor.log_tail(), root_, host_.view(action)};
    if (!error) {
      refuse_network_fallback(action, step->trace, spec.network);
      std::ranges::move(hints_for(scene), std::back_inserter(outcome.warnings));
      if (!attempt.job.is_discovery && (node == nullptr || node->place.rank == 0)) {
        collect_outputs(action, *step, outcome);
        collect_mlflow_artifacts(monitor.mlflow_artifacts(), folder, StepView(spec), action);
      }
    } else if (!monitor.stopped() && !of_other_node && !exit.refusal) {
      outcome.hints = hints_for(scene);
    }
    note_missed_lookups(action, step->trace, spec.top(), error && !monitor.stopped(), outcome);
    if (const std::string& changed = inputs.finish(); !changed.empty()) {
      attempt.on_tainted(changed);
      throw failure(printable(changed) + " changed while the step ran, so its result is not cached",
                    "build again when the file is complete");
    }
    is_stopped = monitor.stopped_early() && !of_other_node;
  } catch (const Error& trouble) {
    error = error && error->kind() == Error::Kind::Interrupted ? error : trouble;
  }
  if (error) {
    outcome.fail(*error);
    outcome.status = is_stopped ? RunStatus::Stopped : outcome.status;
  }
  if (!exit.observed && !action.is_in_image() && !attempt.job.is_in_pod && exit.error.empty() &&
      !said_unobserved_.exchange(true)) {
    attempt.listener.notice(
        "the kernel does not let mlbuild watch what steps use, so only the programs named in `command` and "
        "`tools` are tracked");
  }
  return step;
}

Completion StepRunner::run_in_image(const InstalledEnvironment& image, const std::string& folder,
                                    const Recipe& recipe, const Strings& words) {
  const RemovalGuard scratch(store_.scratch());
  make_folders(scratch.path());
  SandboxSpec spec{.isolation = abilities().isolation,
                   .anchor = site(abilities().isolation).anchor,
                   .mounts = {{scratch.path(), "/tmp", true}, {folder, folder, true}},
                   .network = true,
                   .command = words,
                   .working_folder = "/tmp"};
  StepVariables variables{{"HOME", "/tmp"}};
  pass_variables({"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "PIP_DEFAULT_TIMEOUT"},
                 variables_, variables);
  for (const std::string& wheels : recipe.wheel_folders()) {
    spec.mounts.push_back({wheels, wheels, false});
  }
  enter_environment(image, spec, variables);
  pass_network_settings(host_.view(), variables_, spec, variables);
  for (const auto& [name, value] : variables) {
    spec.environment.push_back(name + "=" + value);
  }
  const Descriptor output = memory_file();
  const Descriptor null = open_file("/dev/null", O_RDWR);
  Sandbox sandbox = spawner_.start(spec, {null.get(), output.get(), output.get(), null.get()});
  std::array<pollfd, 2> watched{{{sandbox.descriptor(), POLLIN, 0}, {interrupt_descriptor(), POLLIN, 0}}};
  while (watched[0].revents == 0) {
    poll(watched.data(), watched.size(), -1);
    throw_if_interrupted();
  }
  const SandboxExit exit = sandbox.wait();
  lseek(output.get(), 0, SEEK_SET);
  return {exit.error.empty() ? exit_code(exit) : 1, read_all(output, "the installer's output"), exit.error};
}

int StepRunner::open_shell(const Attempt& attempt) {
  const Isolation isolation = abilities().isolation;
  StepFolder folder(spares_, random_name(32));
  folder.staged = stage(attempt.job, folder.path(), store_, staging_for(isolation));
  SandboxSpec spec =
      describe_sandbox(attempt, folder.path(), folder.staged, site(isolation, attempt.job.action));

  const std::string command = join(transformed(spec.command, shell_word), " ");
  write_file(join_path(folder.path(), "step"), "#!/bin/sh\nexec " + command + "\n", 0755);
  const std::string step = join_path(spec.top(), "step");
  attempt.listener.notice(fmt::format("this is the sandbox of {}; {} runs its command, and nothing is cached",
                                      attempt.job.action.label, step));

  const bool has_bash = spec.image.empty() || !contains(spec.environment, "SHELL=/bin/sh");
  spec.command = has_bash ? Strings{"bash", "--norc"} : Strings{"sh"};
  spec.plain = {};
  spec.interactive = true;
  spec.environment.push_back("TERM=" + variables_.find("TERM").value_or("dumb"));
  spec.environment.push_back("PS1=(mlbuild) \\W\\$ ");
  folder.holds_unsorted_work = true;
  // Whoever opens a shell may well look around.
  spec.workspace_name.clear();
  spec.withheld.clear();
  const Descriptor trace = memory_file();
  const SandboxExit exit =
      spawner_.start(spec, {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, trace.get()}).wait();
  lseek(trace.get(), 0, SEEK_SET);
  folder.spec = spec;
  folder.take_trace(read_all(trace, "the shell's trace"));
  const bool has_leftovers = folder.keep_leftovers(attempt.job, {});

  if (exit.overlay_denied) {
    overlays_denied_ = true;
    return open_shell(attempt);
  }
  // bash cannot hand the terminal back to a process group outside its namespace.
  const auto previous = signal(SIGTTOU, SIG_IGN);
  tcsetpgrp(STDIN_FILENO, getpgrp());
  signal(SIGTTOU, previous);
  if (has_leftovers) {
    attempt.listener.notice("what you wrote there is kept until gc: " +
                            get_command_for(std::string(file_name(folder.path()))));
  }
  if (Outcome unused; exit.refusal) {
    throw explain(exit.refusal, attempt.job, root_, unused);
  }
  if (!exit.error.empty()) {
    throw failure(exit.error);
  }
  return exit_code(exit);
}

}  // namespace mlbuild
