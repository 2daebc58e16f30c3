#include <fmt/format.h>

#include "apply/git_export.h"
#include "apply/work_tree.h"
#include "base/first_few.h"
#include "base/parallel.h"
#include "cli/building/build_session.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "cli/output/run_text.h"
#include "cli/registry_access.h"
#include "cli/run_lookup.h"
#include "cli/team_access.h"
#include "os/process/interrupt.h"
#include "workspace/declarations/loader.h"

namespace mlbuild::cli {
namespace {

constexpr size_t kMostLinesOfApply = 50;

std::string_view change_word(const apply::FileChange& change) {
  return change.after.kind == Content::Kind::None    ? "removed"
         : change.before.kind == Content::Kind::None ? "added"
         : change.edits.empty()                      ? "replaced"
                                                     : "edited";
}

Json file_change_json(const apply::FileChange& change) {
  return {{"path", change.path}, {"change", change_word(change)}, {"edits", change.edits}};
}

Strings change_lines(const std::vector<apply::FileChange>& changes) {
  Strings lines;
  for (const apply::FileChange& change : changes) {
    const bool is_folder = !change.before.is_file() && !change.after.is_file();
    lines.push_back(
        fmt::format("{:<10}{}{}", change_word(change), apply::shown_path(change.path), is_folder ? "/" : ""));
    for (const std::string& edit : change.edits) {
      lines.push_back(fmt::format("{:<12}{}", "", printable(edit)));
    }
  }
  return shortened(lines, kMostLinesOfApply);
}

class UnseenBuild : public BuildDisplay {
 public:
  void notice(const std::string& /*text*/) override {}
};

/// Why a build of the target would run something; empty if it would not. Nothing if that takes a cluster to
/// tell.
std::optional<Strings> reasons_to_run(const Label& label, Spawner& spawner) {
  try {
    const Workspace workspace = Workspace::find();
    workspace.pins->mode = Lockfile::Mode::Look;
    PackageSet packages(workspace, {});
    const Graph graph =
        load_graph(workspace, packages, {{Pattern::Scope::Target, label}}, LoadPurpose::Build);
    if (!std::ranges::all_of(graph.targets, [](const Target* target) {
          return target->executor.empty() || target->executor == "local";
        })) {
      return std::nullopt;
    }
    UnseenBuild display;
    LineageHistory history(workspace);
    Engine engine(workspace, {.jobs = static_cast<int>(processor_count()), .mode = BuildMode::DryRun},
                  spawner, {display, history}, registered_results(workspace, engine));
    engine.prepare(graph);
    Strings reasons;
    for (const TargetReport* report : engine.build(graph)) {
      if (report->status != Status::Cached) {
        reasons.push_back(report->label + ": " +
                          (report->error.empty() ? first_few(report->reasons) : report->error));
      }
    }
    return reasons;
  } catch (const Error& error) {
    throw_if_interrupted();
    return Strings{error.what()};
  }
}

/// Says what --partial leaves out, or throws without it.
void check_obstacles(const apply::Plan& plan, const std::string& subject, const Arguments& arguments) {
  const Strings obstacles = shortened(plan.obstacles, kMostLinesOfApply);
  if (!obstacles.empty() && !arguments.has("--partial")) {
    throw failure(fmt::format("{} cannot be applied whole:\n  {}", subject, join(obstacles, "\n  ")),
                  "nothing was changed; --partial applies the rest");
  }
  for (const std::string& obstacle : obstacles) {
    print_notice("left out: " + obstacle);
  }
}

int apply_to_branch(const StoredRun& run, const std::string& subject, const apply::Plan& plan,
                    const Workspace& workspace, apply::FileVersions& versions, const Arguments& arguments) {
  const std::string branch = arguments.value("--branch").value();
  const std::string message =
      fmt::format("Apply {}\n\nRun: {}\n{}", subject, run.record.result.run,
                  run.record.result.metrics.empty() ? "" : "Metrics: " + join(metric_texts(run), " ") + "\n");
  const apply::GitExport commit = apply::commit_on_branch(plan, branch, message, workspace, versions);
  for (const std::string& line : shortened(commit.left_out, kMostLinesOfApply)) {
    print_notice("note: " + line);
  }
  print_answer(arguments.json(),
               {{"ok", true},
                {"run", run.number},
                {"branch", branch},
                {"commit", commit.text},
                {"files", commit.files},
                {"left_out", commit.left_out}},
               fmt::format("committed {} on the new branch {}, which {}", subject, printable(branch),
                           commit.files.empty() ? "has the same files as HEAD"
                                                : "changes " + printable(first_few(commit.files))));
  return 0;
}

int apply_to_work_tree(const StoredRun& run, const std::string& subject, apply::Plan plan,
                       const Workspace& workspace, apply::FileVersions& versions, Spawner& spawner,
                       const Arguments& arguments) {
  if (arguments.has("--partial")) {
    std::erase_if(plan.files, [&](const auto& entry) {
      return entry.second.content.kind == Content::Kind::None && versions.present(entry.first).is_file() &&
             !versions.is_saved(entry.first);
    });
  }
  apply::WorkTree work_tree(workspace, versions);
  const std::vector<apply::FileChange> changes = work_tree.changes_for(plan);
  const bool is_dry_run = arguments.has("--dry-run");
  Strings lines = change_lines(changes);
  if (changes.empty()) {
    lines.push_back(fmt::format("the work tree has the code and params of {} already", subject));
  } else if (is_dry_run) {
    lines.push_back(fmt::format("applying {} would do that; nothing was changed", subject));
  } else {
    work_tree.write(plan, changes, subject);
    lines.push_back(fmt::format("applied {}; `mlbuild apply --undo` takes that back", subject));
  }
  for (const std::string& line : arguments.json() ? Strings() : lines) {
    print_wrapped(line);
  }

  const std::optional<Strings> reasons =
      plan.label && !is_dry_run ? reasons_to_run(*plan.label, spawner) : std::nullopt;
  if (arguments.json()) {
    print_json({{"ok", true},
                {"run", run.number},
                {"dry_run", is_dry_run},
                {"files", transformed(changes, file_change_json)},
                {"left_out", plan.obstacles},
                {"cached", reasons ? Json(reasons->empty()) : Json()},
                {"reasons", reasons.value_or(Strings())}});
  } else if (reasons) {
    print_wrapped(fmt::format("the next build of {} will {}", plan.label->text(),
                              reasons->empty() ? "be a hit" : "not be a hit:"));
    for (const std::string& reason : shortened(*reasons, kMostLinesOfApply)) {
      print_wrapped("  " + printable(reason));
    }
  }
  return 0;
}

int undo_apply(const Workspace& workspace, apply::FileVersions& versions, const Arguments& arguments) {
  apply::WorkTree work_tree(workspace, versions);
  const auto [plan, subject] = work_tree.undo_plan();
  const std::vector<apply::FileChange> changes = work_tree.changes_for(plan);
  const bool is_dry_run = arguments.has("--dry-run");
  if (!is_dry_run) {
    work_tree.undo(plan, changes);
  }
  Strings lines = change_lines(changes);
  lines.push_back(is_dry_run ? "undoing would do that; nothing was changed"
                             : fmt::format("those files are as they were before {} was applied", subject));
  print_answer(arguments.json(),
               {{"ok", true}, {"dry_run", is_dry_run}, {"files", transformed(changes, file_change_json)}},
               join(lines, "\n"));
  return 0;
}

int run_apply(const Arguments& arguments) {
  const bool is_undo = arguments.has("--undo");
  const std::optional<std::string> branch = arguments.value("--branch");
  if (is_undo != arguments.operands.empty()) {
    throw usage_error("apply takes either RUN or --undo", "for example: mlbuild apply 12");
  }
  if (branch && (is_undo || arguments.has("--dry-run"))) {
    throw usage_error("--branch cannot be used with --undo or --dry-run");
  }
  const Workspace workspace = Workspace::find();
  Spawner spawner;
  if (branch) {
    apply::require_new_branch(workspace, *branch);
  }
  Lineage lineage = open_lineage(workspace, arguments.operands);
  catch_interrupts();
  RegistryAccess access(workspace);
  apply::FileVersions versions(access.store);
  if (is_undo) {
    return undo_apply(workspace, versions, arguments);
  }

  const StoredRun run =
      lineage.summary(look_up_run(workspace, lineage, arguments.operands[0], Prefer::PresentOutputs));
  const std::string subject = fmt::format("run {} of {}", run.number, printable(run.record.label));
  if (is_under_way(run.record.status)) {
    throw failure(subject + " has not ended, so it is not known what it reads", "wait for its end");
  }
  if (names_share(run.record.label)) {
    throw usage_error(subject + " is only a share", "apply the run of the whole target");
  }
  fetch_team_code(workspace, lineage, {run.number});
  apply::Plan plan = apply::plan_for(run.number, lineage, workspace, versions,
                                     branch ? apply::deleted_since("HEAD", workspace.root) : Strings());
  if (run.build == 0 && !plan.obstacles.empty()) {
    print_notice("note: of a teammate's run, private files and data are not shared");
  }
  check_obstacles(plan, subject, arguments);
  return branch ? apply_to_branch(run, subject, plan, workspace, versions, arguments)
                : apply_to_work_tree(run, subject, std::move(plan), workspace, versions, spawner, arguments);
}

}  // namespace

CommandSpec apply_command() {
  return {
      .name = "apply",
      .summary = "Put a run's code and params in the work tree",
      .operands = "[RUN]",
      .options = {{"--branch", "NAME", "Commit them on a new branch, and leave the work tree alone"},
                  {"--partial", "", "Go on without what cannot be brought back"},
                  {"-n,--dry-run", "", "Say what would change; change nothing"},
                  {"--undo", "", "Take back the latest apply"}},
      .examples = {"mlbuild apply 12", "mlbuild apply best --branch lower-lr", "mlbuild apply --undo"},
      .run = run_apply,
      .details =
          "The runs upstream are applied too, so that the next build is a hit. Params are edited in place. "
          "No "
          "other edit that neither git nor the store holds is overwritten.",
  };
}

}  // namespace mlbuild::cli
