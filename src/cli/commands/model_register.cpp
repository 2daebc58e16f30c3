#include <fmt/format.h>

#include "base/first_few.h"
#include "base/parallel.h"
#include "cli/building/build_session.h"
#include "cli/building/request.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "cli/registry_access.h"
#include "cli/run_lookup.h"
#include "cli/team_access.h"
#include "engine/gates.h"
#include "os/process/interrupt.h"
#include "registry/gates.h"
#include "registry/stored_run.h"

namespace mlbuild::cli {
namespace {

/// Whether building the run's target today would give that very run.
bool is_up_to_date(const Workspace& workspace, const Arguments& arguments, const Label& label,
                   const StoredRun& run, Spawner& spawner) {
  PackageSet packages(workspace, {});
  BuildSession session(workspace, spawner, {.mode = BuildMode::DryRun}, arguments);
  session.terminal().only_count_cached();
  try {
    const Graph graph =
        load_graph(workspace, packages, {{Pattern::Scope::Target, label}}, LoadPurpose::Build);
    const std::optional<Result> result = session.build(graph).reports.at(graph.requested.at(0))->result;
    return graph.requested.size() == 1 && result && result->run == run.record.result.run;
  } catch (const Error&) {
    throw_if_interrupted();
    return false;
  }
}

MissedGates gate_evaluator(Store& store, const Workspace& workspace) {
  return [&](const Target& target, Result result) {
    add_scraped_metrics(target, result, store, workspace);
    return missed_gates(target, result);
  };
}

/// For each target of the graph, whether it is `subject` or reads it, directly or through others.
std::vector<bool> downstream_of(const Graph& graph, TargetId subject) {
  std::vector<bool> found(graph.targets.size());
  for (TargetId id = subject; id < found.size(); ++id) {
    found[id] = id == subject || std::ranges::any_of(graph.targets[id]->dependencies(),
                                                     [&](TargetId read) { return found[read]; });
  }
  return found;
}

/// The subject is the graph's first requested target, and its gated tests are the others.
void require_built(const Graph& graph, const BuildSummary& summary) {
  const std::string subject = graph.targets[graph.requested[0]]->label.text();
  for (const TargetReport* report : summary.reports) {
    if (report->status == Status::Failed && !report->is_trial) {
      throw failure(
          fmt::format("{} is not registered, as {}: {}", subject,
                      report->result ? "it misses a gate of " + report->label : report->label + " failed",
                      report->error));
    }
  }
  for (const TargetId id : graph.requested) {
    if (!summary.reports.at(id)->usable) {
      throw failure(
          fmt::format("{} is not registered, as {} could not be built", subject, summary.reports[id]->label));
    }
  }
}

int add_version(const Arguments& arguments, Registry& registry, const std::string& name,
                const ProvenanceBundle& bundle) {
  warn_of_unhashed(bundle);
  const Registry::Found found = registry.add(name, bundle);
  if (!found.private_paths.empty()) {
    print_notice(
        fmt::format("note: these are private, so a clone will lack them: {}. To publish one, take any "
                    "credential out, `git add` or `mlbuild data add` it, and register again",
                    first_few(found.private_paths)));
  }
  const bool is_shared = registry.push(found.reference());
  if (arguments.json()) {
    print_json({{"ok", true},
                {"name", name},
                {"version", found.number},
                {"run", found.version.run},
                {"files", found.version.files},
                {"private", found.private_paths},
                {"shared", is_shared}});
  } else if (arguments.has("--quiet")) {
    fmt::print("{}\n", found.reference());
  } else {
    print_wrapped(fmt::format(
        "registered {}; commit registry.toml{}", found.reference(),
        is_shared ? ""
                  : ". Its files are only in this store, until `mlbuild model push` has a shared cache"));
  }
  return 0;
}

int register_target(const Arguments& arguments, const Workspace& workspace, const std::string& label,
                    const std::string& name, Spawner& spawner) {
  const OutputLabel named = workspace.parse_label(label);
  PackageSet packages(workspace, overrides_of(arguments, workspace, {{Pattern::Scope::Target, named.label}}));
  // One build makes the model and its tests, so they test the very run that is registered.
  std::vector<Pattern> patterns{{Pattern::Scope::Target, named.label}};
  for (const Label& test : gated_tests_of(workspace, {named.label.text()})) {
    patterns.push_back({Pattern::Scope::Target, test});
  }
  const Graph graph = load_graph(workspace, packages, patterns, LoadPurpose::Build);
  const TargetId subject = graph.requested.at(0);
  if (graph.requested.size() != patterns.size() || graph.targets[subject]->label != named.label ||
      !named.output.empty() || graph.targets[subject]->outputs.empty()) {
    throw usage_error(printable(label) + " is not one whole target with outputs");
  }
  const std::vector<bool> reads_subject = downstream_of(graph, subject);
  for (const TargetId test : graph.requested) {
    if (!reads_subject[test]) {
      throw usage_error(fmt::format("with that --set, {} would not test {}",
                                    graph.targets[test]->label.text(), named.label.text()));
    }
  }

  catch_interrupts();
  const BuildOptions options{.jobs = static_cast<int>(processor_count()),
                             .exact = arguments.has("--exact"),
                             .executor = arguments.value("--executor").value_or("")};
  BuildSession session(workspace, spawner, options, arguments);
  const BuildSummary summary = session.build(graph);
  throw_if_interrupted();
  require_built(graph, summary);
  const Result& result = summary.reports.at(subject)->result.value();
  // The loader puts the subject's dependencies before it, and its tests' after it.
  const std::span made_from = std::span(summary.reports).first(subject + 1);
  for (const TargetReport* step : made_from) {
    if (!step->result.value().accepted_from.empty()) {
      throw accepted_result_error(step->label);
    }
  }
  Lineage lineage = open_lineage(workspace);
  const StoredRun run = lineage.run(look_up_run(workspace, lineage, result.run, Prefer::LastRun));
  if (const std::string note = note_of_other_gates(workspace, lineage, run, {named.label.text()},
                                                   gate_evaluator(session.engine().store(), workspace));
      !note.empty()) {
    session.terminal().notice(note);
  }

  for (const TargetReport* upstream : made_from) {
    for (const MadeOutput& output : named_outputs(upstream->result.value().outputs)) {
      session.engine().shared().supply(upstream->result->run, output.content);
    }
  }
  Registry registry(workspace, session.engine().store(), session.engine().shared());
  return add_version(arguments, registry, name,
                     make_provenance_bundle(lineage, run.number, workspace, session.engine().store()));
}

int register_run(const Arguments& arguments, const Workspace& workspace, const std::string& text,
                 const std::string& name, Spawner& spawner) {
  if (arguments.has("--set") || arguments.has("--executor")) {
    throw usage_error("a run is registered as it is, so it goes with neither --set nor --executor");
  }
  Lineage lineage = open_lineage(workspace, {text});
  const StoredRun run = lineage.run(look_up_run(workspace, lineage, text, Prefer::LastRun));
  require_outputs(run);
  require_nothing_accepted(lineage, run.number);

  catch_interrupts();
  // It is also the result of a renamed target, or of the sweep that chose it.
  Strings labels = lineage.database().column<std::string>(
      "SELECT label FROM targets WHERE run = ? AND label != ?", {run.number, run.record.label});
  labels.insert(labels.begin(), run.record.label);
  if (!gated_tests_of(workspace, labels).empty()) {
    for (const std::string& label : labels) {
      const std::optional<OutputLabel> named = parse_label(label, "");
      if (named && is_up_to_date(workspace, arguments, named->label, run, spawner)) {
        return register_target(arguments, workspace, label, name, spawner);
      }
    }
  }
  RegistryAccess access(workspace);
  const MissedGates missed_gates_of = gate_evaluator(access.store, workspace);
  require_gates(workspace, lineage, run, labels, missed_gates_of);
  if (const std::string note = note_of_other_gates(workspace, lineage, run, labels, missed_gates_of);
      !note.empty()) {
    Terminal().notice(note);
  }
  fetch_team_code(workspace, lineage, {run.number});
  restore_outputs(lineage, run.number, workspace, access.store, access.shared);
  return add_version(arguments, access.registry, name,
                     make_provenance_bundle(lineage, run.number, workspace, access.store));
}

int register_model(const Arguments& arguments) {
  const std::string& subject = arguments.operands[0];
  const std::string& name = arguments.operands[1];
  if (!is_name(name)) {
    throw usage_error(quote(name) + " cannot name a model", "use letters, digits, _ and -");
  }
  Spawner spawner;
  const Workspace workspace = Workspace::find();
  read_registry_file(workspace.registry_file());
  return looks_like_label(subject) ? register_target(arguments, workspace, subject, name, spawner)
                                   : register_run(arguments, workspace, subject, name, spawner);
}

}  // namespace

CommandSpec register_command() {
  return {
      .name = "register",
      .summary = "Make a target's or a run's outputs the next version of NAME",
      .operands = "LABEL|RUN NAME",
      .options = {kSetOption,
                  kExactOption,
                  {"--executor", "NAME", "Where to build: local, or an executor of workspace.toml"},
                  kQuietOption},
      .examples = {"mlbuild model register //models:fashion_train fashion",
                   "mlbuild model register 12 fashion"},
      .run = register_model,
      .details =
          "A target is built first, with the tests that have gates on it. A run is a number from `mlbuild "
          "runs`. A model that misses a gate, or has not been tested, is refused. The version is written "
          "to registry.toml, for you to commit.",
  };
}

}  // namespace mlbuild::cli
