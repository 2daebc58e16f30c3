#include "cli/model_register.h"

#include <fmt/format.h>

#include "base/parallel.h"
#include "cli/build_session.h"
#include "cli/json_output.h"
#include "cli/registry_access.h"
#include "cli/request.h"
#include "cli/run_lookup.h"
#include "engine/outputs.h"
#include "lineage/trace.h"
#include "os/interrupt.h"

namespace mlbuild::cli {
namespace {

bool reads(const Target& target, const Label& model) {
  const auto is_model = [&](const Input& input) {
    const std::optional<OutputLabel>& read = input.label;
    return read && read->label.package == model.package &&
           (read->label.name == model.name || read->label.name == model.declared_name());
  };
  // A gate on a model says nothing against the data that it was given.
  const Input* data = find_named(target.inputs, "data");
  return (data == nullptr || !is_model(*data)) && std::ranges::any_of(target.inputs, is_model);
}

/// The targets that have gates and read the model or its predictions, such as its test.
std::vector<Target> gated_readers(const Workspace& workspace, const Label& model) {
  PackageSet packages(workspace, {});
  const auto all = packages.match({Pattern::Scope::Tree, {}});
  std::vector<Label> judged{model};
  for (const DeclaredTarget* entry : all) {
    if (entry->target.rule == "torch_predict" && reads(entry->target, model)) {
      judged.push_back(entry->target.label);
    }
  }
  std::vector<Target> readers;
  for (const DeclaredTarget* entry : all) {
    const auto is_read = [&](const Label& label) { return reads(entry->target, label); };
    if (!entry->target.expect.empty() && std::ranges::any_of(judged, is_read)) {
      readers.push_back(entry->target);
    }
  }
  return readers;
}

/// It is only looked up, as a test may take hours or need data that is not here.
std::optional<Result> cached_result(const Workspace& workspace, const Arguments& arguments,
                                    const Label& reader, Spawner& spawner) {
  PackageSet packages(workspace, overrides_of(arguments, workspace));
  BuildSession session(workspace, spawner,
                       {.dry_run = true, .executor = arguments.value("--executor").value_or("")}, arguments);
  session.terminal().only_count_cached();
  try {
    const Graph graph =
        load_graph(workspace, packages, {{Pattern::Scope::Target, reader}}, LoadPurpose::Build);
    return session.build(graph).reports.at(graph.requested.at(0))->result;
  } catch (const Error&) {
    throw_if_interrupted();
    return std::nullopt;
  }
}

/// The reader's last run on what that run made, for when the cache has none.
std::optional<Result> recorded_result(Lineage& lineage, RunNumber model, const Label& reader) {
  std::optional<Result> result;
  RunNumber latest = 0;
  for (const TracedRun& traced : trace(lineage, {model}, Direction::Downstream)) {
    const RunRecord& record = traced.run.record;
    if (record.label == reader.text() && record.status == "done" && traced.run.number > latest) {
      latest = traced.run.number;
      result = record.result;
    }
  }
  return result;
}

void require_gates(const Label& model, const Target& reader, const std::optional<Result>& result,
                   Terminal& terminal) {
  if (!result) {
    terminal.notice(reader.label.text() + " has not been built on this, so its gates are not judged");
  } else if (const Strings misses = missed_gates(reader, *result); !misses.empty()) {
    throw failure(fmt::format("{} is not registered, as it misses a gate of {}: {}", model.text(),
                              reader.label.text(), join(misses, "; ")));
  }
}

}  // namespace

int register_model(const Arguments& arguments, const std::string& label, const std::string& name) {
  if (!is_name(name)) {
    throw usage_error(quote(name) + " cannot name a model", "use letters, digits, _ and -");
  }
  const Workspace workspace = Workspace::find();
  read_registry_file(workspace.registry_file());
  Spawner spawner;
  const OutputLabel named = workspace.parse_label(label);
  PackageSet packages(workspace, overrides_of(arguments, workspace));
  const Graph graph =
      load_graph(workspace, packages, {{Pattern::Scope::Target, named.label}}, LoadPurpose::Build);
  if (graph.requested.size() != 1 || !named.output.empty() ||
      graph.targets[graph.requested[0]]->outputs.empty()) {
    throw usage_error(printable(label) + " is not one whole target with outputs");
  }

  catch_interrupts();
  const BuildOptions options{.jobs = static_cast<int>(processor_count()),
                             .executor = arguments.value("--executor").value_or("")};
  BuildSession session(workspace, spawner, options, arguments);
  const BuildSummary summary = session.build(graph);
  const TargetReport& report = *summary.reports.at(graph.requested[0]);
  throw_if_interrupted();
  if (!report.usable) {
    throw failure(fmt::format("{} is not registered: {}", named.label.text(),
                              report.error.empty() ? "it could not be built" : report.error));
  }
  Lineage lineage = open_lineage(workspace);
  const RunNumber run = look_up_run(workspace, lineage, report.result->run, Prefer::LastRun);
  for (const Target& reader : gated_readers(workspace, named.label)) {
    const std::optional<Result> cached = cached_result(workspace, arguments, reader.label, spawner);
    require_gates(named.label, reader, cached ? cached : recorded_result(lineage, run, reader.label),
                  session.terminal());
  }

  BuildContext& context = session.context();
  for (const TargetReport* upstream : summary.reports) {
    for (const MadeOutput& output :
         upstream->result && !upstream->is_trial ? upstream->result->outputs : std::vector<MadeOutput>()) {
      context.shared.supply(upstream->result->run, output.content);
    }
  }
  const Dossier dossier = compile_dossier(lineage, run, workspace, context.store);
  warn_of_unhashed(dossier);
  Registry registry(workspace, context.store, context.shared);
  const Registry::Found found = registry.add(name, dossier);
  const bool is_shared = registry.push(found.reference());
  if (arguments.json()) {
    print_json({{"ok", true},
                {"name", name},
                {"version", found.number},
                {"run", found.version.run},
                {"files", found.version.files},
                {"shared", is_shared}});
  } else {
    fmt::print(
        "registered {}; commit registry.toml{}\n", found.reference(),
        is_shared ? "" : ". Its files are only in this store, until `mlbuild model push` has a shared cache");
  }
  return 0;
}

}  // namespace mlbuild::cli
