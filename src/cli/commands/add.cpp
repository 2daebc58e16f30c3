#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include "adopt/build_file.h"
#include "adopt/discovery_executor.h"
#include "adopt/earlier_readers.h"
#include "adopt/proposal.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/unless_failed.h"
#include "cli/commands.h"
#include "cli/output/build_json.h"
#include "cli/output/layout.h"
#include "os/process/interrupt.h"
#include "store/run_folders.h"
#include "workspace/declarations/loader.h"

namespace mlbuild::cli {
namespace {

/// Shows the discovery run, and nothing of the dry run before it.
class DiscoveryDisplay : public BuildDisplay, public JobListener {
 public:
  explicit DiscoveryDisplay(bool quiet) : terminal(quiet) {}

  Terminal terminal;
  Action action;

  void notice(const std::string& text) override { terminal.notice(text); }

  void started(const Resumption& /*resumption*/, const std::string& /*output_folder*/) override {
    terminal.step_started(action.label, action);
  }
  void printed(std::string_view bytes) override { terminal.step_output(action.label, bytes); }
  void progressed(const Progress& progress) override { terminal.step_progress(action.label, progress); }
};

/// Whether the command would find something on standard input by hand.
bool has_input() {
  const FileStatus status = status_of("/proc/self/fd/0");
  pollfd input{STDIN_FILENO, POLLIN, 0};
  poll(&input, 1, 0);
  return status.is_file()       ? status.size > 0
         : S_ISCHR(status.mode) ? isatty(STDIN_FILENO) != 0
                                : status.exists() && input.revents != POLLHUP;
}

/// Whether the command has read or written any of the workspace, so that there is something to declare.
bool has_begun(const DiscoveryRun& discovery) {
  const auto is_read = [](const Access& access) {
    return access.in_workspace && access.detail == kBytesUsed;
  };
  const auto is_run = [](const Access& access) { return access.kind == Access::Kind::Code; };
  const Trace& trace = discovery.step->trace;
  return discovery.outcome.workspace_inputs &&
         (!discovery.written.empty() || std::ranges::any_of(trace, is_read) ||
          std::ranges::any_of(trace, is_run));
}

class Adder {
 public:
  Adder(const Arguments& arguments, adopt::AdoptingWorkspace& adopting, Spawner& spawner)
      : arguments_(arguments),
        adopting_(adopting),
        workspace_(adopting.get()),
        spawner_(spawner),
        display_(arguments.has("--quiet")),
        history_(workspace_),
        engine_(workspace_, {.jobs = static_cast<int>(processor_count()), .mode = BuildMode::DryRun}, spawner,
                {display_, history_}, registered_results(workspace_, engine_)) {}

  void run() {
    adopt::Request request = read_request();
    const std::vector<adopt::BuiltPlace> places = find_places(request.label.package);
    display_.action = {.cpus = request.cpus, .label = request.label.text()};
    const Target probe = adopt::probe_for(request, places, workspace_.variables);
    DiscoveryRun discovery = engine_.discover(probe, has_input(), display_);
    try {
      const bool was_stopped = discovery.outcome.status == RunStatus::Cancelled && has_begun(discovery);
      if (!discovery.outcome.succeeded() && !was_stopped) {
        report_failure(discovery, places);
      }
      display_.terminal.step_dropped(request.label.text());
      adopt::declare_secrets_used(request, *discovery.outcome.workspace_inputs, workspace_.variables);
      const adopt::Proposal proposal = adopt::propose(request, discovery, places, engine_.store());
      if (was_stopped) {
        declare_stopped(probe, proposal, discovery);
      }
      declare(request, proposal, discovery);
    } catch (const Error&) {
      set_aside(discovery);
      throw;
    }
    set_aside(discovery);
  }

 private:
  Strings variable_names(const std::string& option) const {
    Strings names = arguments_.values(option);
    for (const std::string& name : names) {
      if (!workspace_.variables.find(name) || name.starts_with("MLBUILD_")) {
        throw usage_error(
            fmt::format("{} takes the name of a variable that you have set, not {}", option, quote(name)));
      }
    }
    sort_unique(names);
    return names;
  }

  adopt::Request read_request() {
    const HostView& view = engine_.worker().host().view();
    adopt::Request request = adopt::make_request(workspace_, arguments_.operands[0],
                                                 {arguments_.operands.begin() + 1, arguments_.operands.end()},
                                                 std::bind_front(&HostView::shows, &view));
    request.pass_env = variable_names("--pass-env");
    request.secrets = variable_names("--secret");
    adopt::declare_secrets(request, workspace_.variables);
    request.cpus = arguments_.count("--cpus").value_or(Resources::kAutoCpus);
    request.gpus = arguments_.count("--gpus");
    request.copy_back = arguments_.has("--copy-back");
    if (!engine_.worker().supports_tracing()) {
      throw failure("this kernel does not let mlbuild watch what a command reads",
                    "write the target by hand, with may_read = [\".\"]; see `mlbuild doctor`");
    }
    return request;
  }

  /// One that lacks its data, say, must not keep another from being added.
  std::vector<Pattern> loadable_targets(const std::string& package, bool is_own) {
    const auto loads = [&](const Pattern& pattern) {
      try {
        PackageSet packages(workspace_, {});
        load_graph(workspace_, packages, {pattern}, LoadPurpose::Build);
        return true;
      } catch (const Error& error) {
        if (pattern.scope == Pattern::Scope::Target && is_own) {
          display_.notice(
              fmt::format("the outputs of {} are left out: {}", pattern.label.text(), error.what()));
        }
        return false;
      }
    };
    const Pattern all{Pattern::Scope::Package, {package, "all"}};
    if (loads(all)) {
      return {all};
    }
    std::vector<Pattern> patterns;
    const auto targets = unless_failed([&] { return packages_.match(all); });
    for (const DeclaredTarget* declared : targets.value_or(std::vector<DeclaredTarget*>())) {
      if (const Pattern one{Pattern::Scope::Target, declared->target.label};
          one.label.member().empty() && loads(one)) {
        patterns.push_back(one);
      }
    }
    return patterns;
  }

  std::vector<adopt::BuiltPlace> find_places(const std::string& package) {
    std::vector<Pattern> patterns;
    for (const std::string& other : engine_.packages_in_view()) {
      // Elsewhere, only what a command writes in the workspace could be read by its path.
      const auto targets =
          unless_failed([&] { return packages_.match({Pattern::Scope::Package, {other, "all"}}); });
      const auto matters = [](const DeclaredTarget* declared) {
        return !declared->target.read_patterns.empty() || !places_of(declared->target).empty();
      };
      if (other == package || (targets && std::ranges::any_of(*targets, matters))) {
        std::ranges::move(loadable_targets(other, other == package), std::back_inserter(patterns));
      }
    }
    if (!patterns.empty()) {
      others_ = load_graph(workspace_, packages_, patterns, LoadPurpose::Build);
    }
    engine_.prepare(others_);
    std::vector<const TargetReport*> reports = engine_.build(others_);
    throw_if_interrupted();
    reports.resize(others_.targets.size());
    return adopt::made_places(package, reports);
  }

  [[noreturn]] void report_failure(const DiscoveryRun& discovery,
                                   const std::vector<adopt::BuiltPlace>& places) {
    TargetReport report{.label = discovery.job.action.label,
                        .status = Status::Failed,
                        .error = discovery.outcome.error,
                        .hints = discovery.outcome.hints,
                        .log_path = discovery.job.log_path};
    for (const adopt::BuiltPlace& place : places) {
      const auto meets = [&](const Access& access) {
        return access.in_workspace && is_within(access.path, place.path);
      };
      if (!place.is_built && std::ranges::any_of(discovery.step->trace, meets)) {
        report.hints.push_back(fmt::format("it looked for {0}, and {1} is stale; first run: mlbuild {1}",
                                           printable(place.path), place.label.text()));
      }
    }
    display_.terminal.target_finished(report);
    throw_if_interrupted();
    throw failure(fmt::format("the command failed ({}), so no target was added", report.error));
  }

  /// What a long training has used so far is all that it is likely to use.
  [[noreturn]] void declare_stopped(const Target& probe, const adopt::Proposal& proposal,
                                    const DiscoveryRun& discovery) {
    adopt::AppendedTarget(workspace_, probe.label, proposal.toml).keep();
    adopting_.keep();
    BuildStart start = build_start(arguments_);
    start.started_ms = discovery.started_ms;
    history_.begin(std::move(start));
    engine_.record_stopped(probe, discovery);
    history_.recorder().finish({.status = RunStatus::Cancelled, .failed = 1});
    display_.terminal.notice(
        fmt::format("added {}, though it was stopped: so far {}", probe.label.text(), proposal.summary));
    throw_if_interrupted();
    throw failure("it was cancelled");
  }

  void declare(const adopt::Request& request, const adopt::Proposal& proposal, DiscoveryRun& discovery) {
    adopt::AppendedTarget appended(workspace_, request.label, proposal.toml);
    PackageSet packages(workspace_, {});
    const Graph graph =
        load_graph(workspace_, packages, {{Pattern::Scope::Target, request.label}}, LoadPurpose::Build);
    adopting_.keep();
    BuildSession session(workspace_, spawner_, {.jobs = static_cast<int>(processor_count())}, arguments_);
    ExecutorSet& executors = session.engine().executors();
    executors.add_default(
        std::make_unique<adopt::DiscoveryExecutor>(executors.local(), engine_.worker(), discovery));
    session.terminal().only_count_cached();
    const BuildSummary summary = session.build(graph);
    if (!summary.ok()) {
      throw_if_interrupted();
      print_notice(fmt::format("\n{}", proposal.toml));
      throw failure("the command worked, but this target for it did not, so it was not added",
                    "mend it, and put it in " + printable(appended.path()));
    }
    appended.keep();
    Strings notes = adopt::wire_earlier_readers(*graph.targets.back(), others_, workspace_, engine_);
    notes.insert(notes.begin(), proposal.notes.begin(), proposal.notes.end());
    for (const std::string& note : notes) {
      session.terminal().notice(note);
    }
    Json document = build_json(summary);
    document.update({{"added", request.label.text()}, {"file", appended.path()}, {"toml", proposal.toml}});
    print_answer(arguments_.json(), document,
                 fmt::format("added {}: {}", printable(request.label.text()), proposal.summary));
  }

  void set_aside(DiscoveryRun& discovery) {
    if (discovery.step && engine_.worker().set_aside(discovery)) {
      adopting_.keep();
      display_.terminal.notice("what the watched run wrote is kept until gc: " +
                               get_command_for(discovery.job.run));
    }
  }

  const Arguments& arguments_;
  adopt::AdoptingWorkspace& adopting_;
  const Workspace& workspace_;
  Spawner& spawner_;
  DiscoveryDisplay display_;
  LineageHistory history_;
  PackageSet packages_{workspace_, {}};
  Graph others_;
  Engine engine_;
};

int add(const Arguments& arguments) {
  if (!contains(arguments.words, "--")) {
    throw usage_error("add needs `--` before the command",
                      "for example: mlbuild add train -- python train.py");
  }
  adopt::AdoptingWorkspace adopting;
  const Workspace& workspace = adopting.get();
  adopt::require_room(workspace, {workspace.current_package(), arguments.operands[0]});
  Spawner spawner;
  catch_interrupts();

  Adder(arguments, adopting, spawner).run();
  if (!adopting.made().empty() && !arguments.json()) {
    print_wrapped(fmt::format("created {}", printable(relative_path(adopting.made(), current_folder()))));
  }
  return 0;
}

}  // namespace

CommandSpec add_command() {
  return {
      "add",
      "Run a command once, watched, and write a target for it",
      "NAME -- COMMAND...",
      {{"--cpus", "N", "CPUs for the step; the default is its share of the free ones"},
       {"--gpus", "N", "GPUs for the step; the default is one, if there is one and it uses it"},
       {"--pass-env", "NAME", "Give the step this variable of yours"},
       {"--secret", "NAME", "Like --pass-env, but never store its value"},
       {"--copy-back", "", "Also put its outputs where the command writes them, at every build"},
       {"-q,--quiet", "", "Show the command's output only if it fails"}},
      {"mlbuild add prepare -- python prepare.py", "mlbuild add --cpus 8 train -- python train.py seed=1",
       "mlbuild add count -- 'wc -w data/*.txt > counts.txt'"},
      add,
      "The target goes into this folder's BUILD.toml, with the files that the command read and wrote. The "
      "run is "
      "stored, so the next build of the target is cached. Quote a command that has pipes or redirections."};
}

}  // namespace mlbuild::cli
