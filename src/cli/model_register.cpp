#include "cli/model_register.h"

#include <fmt/format.h>

#include "base/parallel.h"
#include "cli/build_session.h"
#include "cli/json_output.h"
#include "cli/registry_access.h"
#include "cli/request.h"
#include "cli/run_lookup.h"
#include "engine/outputs.h"
#include "os/interrupt.h"

namespace mlbuild::cli {
namespace {

/// The targets that read the model and have gates, such as its test.
std::vector<Pattern> gated_readers(const Workspace& workspace, const Label& model) {
  PackageSet packages(workspace, {});
  std::vector<Pattern> readers;
  for (const DeclaredTarget* entry : packages.match({Pattern::Scope::Tree, {}})) {
    const auto reads_it = [&](const Input& input) { return input.label && input.label->label == model; };
    const auto reads_data = [](const Target& target) {
      return find_named(target.inputs, "data") != nullptr && find_named(target.inputs, "data")->label;
    };
    const Target& target = entry->target;
    // A gate on a model says nothing against the data that it was given.
    const bool is_its_data = reads_data(target) && reads_it(*find_named(target.inputs, "data"));
    if (!target.expect.empty() && !is_its_data && std::ranges::any_of(target.inputs, reads_it)) {
      readers.push_back({Pattern::Scope::Target, target.label});
    }
  }
  return readers;
}

/// Their results are only looked up, as a test may take hours or need data that is not here.
void judge_by_readers(const Workspace& workspace, const Arguments& arguments, const Label& model,
                      Spawner& spawner) {
  for (const Pattern& reader : gated_readers(workspace, model)) {
    PackageSet packages(workspace, overrides_of(arguments, workspace));
    BuildSession session(workspace, spawner,
                         {.dry_run = true, .executor = arguments.value("--executor").value_or("")},
                         arguments);
    session.terminal().only_count_cached();
    Strings misses;
    bool judged = false;
    try {
      const Graph graph = load_graph(workspace, packages, {reader}, LoadPurpose::Build);
      const TargetReport& report = *session.build(graph).reports.at(graph.requested.at(0));
      judged = report.result.has_value();
      misses = judged ? missed_gates(*report.target, *report.result) : Strings();
    } catch (const Error&) {
      throw_if_interrupted();
    }
    if (!misses.empty()) {
      throw failure(fmt::format("{} is not registered, as it misses a gate of {}: {}", model.text(),
                                reader.label.text(), join(misses, "; ")));
    }
    if (!judged) {
      session.terminal().notice(
          fmt::format("{} has not been built on this, so its gates are not judged", reader.label.text()));
    }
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
  judge_by_readers(workspace, arguments, named.label, spawner);

  BuildContext& context = session.context();
  for (const TargetReport* upstream : summary.reports) {
    for (const MadeOutput& output :
         upstream->result && !upstream->is_trial ? upstream->result->outputs : std::vector<MadeOutput>()) {
      context.shared.supply(upstream->result->run, output.content);
    }
  }
  Lineage lineage = open_lineage(workspace);
  const Dossier dossier =
      compile_dossier(lineage, look_up_run(workspace, lineage, report.result->run, Prefer::LastRun),
                      workspace, context.store);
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
