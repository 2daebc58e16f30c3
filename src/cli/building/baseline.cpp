#include "cli/building/baseline.h"

#include <fmt/format.h>

#include <set>

#include "base/units.h"
#include "base/unless_failed.h"
#include "cli/building/build_session.h"
#include "engine/revision/revision_workspace.h"
#include "workspace/declarations/loader.h"
#include "workspace/git/git.h"
#include "workspace/git/revision.h"

namespace mlbuild::cli {
namespace {

class NoticesOnly : public BuildDisplay {
 public:
  explicit NoticesOnly(BuildDisplay& display) : display_(display) {}
  void notice(const std::string& text) override { display_.notice(text); }

 private:
  BuildDisplay& display_;
};

/// Leaves out the targets that the revision does not have. A fault in a package that it has is thrown.
std::vector<Pattern> patterns_at_revision(const Workspace& workspace, PackageSet& packages,
                                          const Graph& graph) {
  std::map<std::string, std::set<Label>> wanted;
  for (const Target* target : graph.targets) {
    wanted[target->label.package].insert(target->label);
  }
  std::vector<Pattern> patterns;
  for (const auto& [package, labels] : wanted) {
    const auto is_package = [&, &folder = package] {
      return status_of(workspace.on_disk(join_path(folder, "BUILD.toml"))).exists();
    };
    if (!unless_failed(is_package).value_or(false)) {
      continue;
    }
    for (const DeclaredTarget* declared : packages.match({Pattern::Scope::Package, {package, "all"}})) {
      if (labels.contains(declared->target.label)) {
        patterns.push_back({Pattern::Scope::Target, declared->target.label});
      }
    }
  }
  return patterns;
}

/// An engine that shows no targets and records nothing.
struct SilentEngine {
  SilentEngine(const Workspace& workspace, const BuildOptions& options, Spawner& spawner, BuildDisplay& shown)
      : display(shown),
        engine(workspace, options, spawner, {display, history}, registered_results(workspace, engine)) {}

  NoticesOnly display;
  BuildHistory history;
  Engine engine;
};

}  // namespace

RevisionMetrics RevisionMetrics::of(const Workspace& workspace, const std::string& revision) {
  const std::optional<std::string> work_tree = find_work_tree(workspace.top);
  if (!work_tree) {
    throw usage_error("--baseline takes a git revision, and this workspace is in no git repository");
  }
  return {revision,
          recall(workspace.frozen, FrozenReads::Kind::Revision, revision,
                 [&] { return resolve_revision(*work_tree, revision); }),
          {}};
}

void RevisionMetrics::look_up(const Workspace& workspace, const Graph& graph, BuildOptions options,
                              Spawner& spawner, BuildDisplay& display) {
  options.mode = BuildMode::DryRun;
  options.keep_going = true;
  options.is_grid = false;
  std::optional<RevisionWorkspace> copy;
  try {
    const RevisionWorkspace& past = copy.emplace(workspace, find_work_tree(workspace.top).value(), commit);
    PackageSet packages(past.get(), {});
    const Graph past_graph = load_graph(
        past.get(), packages, patterns_at_revision(past.get(), packages, graph), LoadPurpose::KeepGoing);
    SilentEngine dry_run(past.get(), options, spawner, display);
    dry_run.engine.prepare(past_graph);
    for (const TargetReport* report : dry_run.engine.build(past_graph)) {
      // A trial's number says nothing of its params.
      if (report->result && !report->is_trial) {
        by_label[report->label] = report->result->metrics;
      } else if (report->status == Status::Failed && !report->is_trial) {
        display.notice(fmt::format("{} has no baseline at {}: {}", report->label, printable(revision),
                                   past.without_scratch(report->error)));
      }
    }
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::Interrupted) {
      display.notice(fmt::format("there is no baseline at {}: {}", printable(revision),
                                 copy ? copy->without_scratch(error.what()) : error.what()));
    }
  }
}

const Metrics* RevisionMetrics::find(const std::string& label) const {
  // All combinations of a grid have the same baseline.
  const auto found = by_label.find(label.substr(0, label.find('{')));
  return found != by_label.end() ? &found->second : nullptr;
}

std::string RevisionMetrics::value_text(const std::string& label, const std::string& metric) const {
  const Metrics* metrics = find(label);
  if (metrics == nullptr) {
    return "no stored result";
  }
  const Metric* found = find_named(*metrics, metric);
  return found != nullptr ? metric_text(found->value) : "not reported";
}

}  // namespace mlbuild::cli
