#include <fmt/format.h>
#include <deque>

#include "base/clock.h"
#include "base/parallel.h"
#include "base/units.h"
#include "cli/building/baseline.h"
#include "cli/building/detach.h"
#include "cli/building/grid.h"
#include "cli/building/request.h"
#include "cli/building/watch.h"
#include "cli/commands.h"
#include "cli/output/build_json.h"
#include "cli/output/ci_reports.h"
#include "cli/output/layout.h"
#include "cli/output/notify.h"
#include "os/fs/optional_file.h"
#include "os/process/interrupt.h"
#include "store/gc.h"
#include "store/privacy.h"

namespace mlbuild::cli {
namespace {

BuildMode mode_of(const Arguments& arguments) {
  const bool forces = arguments.has("--force");
  const bool is_dry_run = arguments.has("--dry-run");
  if (arguments.has("--check") && (forces || is_dry_run)) {
    throw usage_error("--check runs steps and replaces nothing, so it goes with neither --force nor -n");
  }
  if (is_dry_run) {
    return forces ? BuildMode::ForcedDryRun : BuildMode::DryRun;
  }
  return forces ? BuildMode::Force : arguments.has("--check") ? BuildMode::Check : BuildMode::Build;
}

BuildOptions options_of(const Arguments& arguments, const Workspace& workspace) {
  BuildOptions options;
  options.jobs = arguments.count("--jobs").value_or(static_cast<int>(processor_count()));
  options.is_grid = arguments.has("--grid");
  options.keep_going = arguments.has("--keep-going") || options.is_grid;
  options.mode = mode_of(arguments);
  options.exact = arguments.has("--exact");
  options.keep_failed = arguments.has("--keep-failed");
  options.executor = arguments.value("--executor").value_or("");
  if (arguments.has("--executor") && options.executor != "local" &&
      find_named(workspace.executors, options.executor) == nullptr) {
    Strings known = names_of(workspace.executors);
    known.emplace_back("local");
    sort_unique(known);
    throw usage_error("workspace.toml has no executor " + quote(options.executor),
                      choice_hint(options.executor, known));
  }
  if (arguments.has("--detach") && (options.is_dry_run() || arguments.has("--watch"))) {
    throw usage_error("--detach goes with neither -n nor --watch");
  }
  if (options.is_grid && arguments.has("--watch")) {
    throw usage_error("--grid does not go with --watch");
  }
  if (arguments.has("--fail-if-stale") && !options.is_dry_run()) {
    throw usage_error("--fail-if-stale goes with -n");
  }
  return options;
}

std::string summary_line(const BuildSummary& summary, double seconds, bool dry_run) {
  const BuildEnd& counts = summary.counts;
  std::string line = dry_run ? fmt::format("{} stale", summary.stale) : fmt::format("{} ran", counts.ran);
  line += fmt::format(", {} cached", counts.cached);
  line += summary.stopped > 0 ? fmt::format(", {} stopped", summary.stopped) : "";
  line += counts.failed > 0 ? fmt::format(", {} failed", counts.failed) : "";
  line += counts.skipped > 0 ? fmt::format(", {} skipped", counts.skipped) : "";
  line += " in " + duration_text(seconds);
  const auto money = [](double amount) {
    return amount >= 0.1 ? fmt::format("{:.2f}", amount) : fmt::format("{:.2g}", amount);
  };
  if (summary.spent_money > 0) {
    line += fmt::format("; steps took {} and cost {}", duration_text(summary.spent_seconds),
                        money(summary.spent_money));
  }
  if ((summary.saved_seconds >= 0.05 || summary.saved_money > 0) && !dry_run) {
    line += "; the cache saved " + duration_text(summary.saved_seconds);
    line += summary.saved_money > 0 ? " and a cost of " + money(summary.saved_money) : "";
  }
  return counts.status == RunStatus::Cancelled ? "interrupted: " + line : line;
}

/// Reasons quote params, so those of a target with a private params file stay out of what is written or sent.
/// `copies` holds the changed reports.
BuildSummary public_summary(BuildSummary summary, std::deque<TargetReport>& copies, Privacy& privacy) {
  const auto is_private = [&](const auto& file) { return privacy.is_private(file->path); };
  for (const TargetReport*& report : summary.reports) {
    if (!report->reasons.empty() && std::ranges::any_of(report->target->params_files, is_private)) {
      copies.emplace_back(*report).reasons.clear();
      report = &copies.back();
    }
  }
  return summary;
}

int build(const Arguments& arguments, const Detachment& detachment) {
  const double started = steady_seconds();
  const Workspace workspace = Workspace::find(detachment.frozen);
  BuildOptions options = options_of(arguments, workspace);
  options.queues_steps = detachment.queues_steps;
  workspace.pins->mode = pin_mode_of(arguments);
  for (const std::string& word : std::span(arguments.operands).last(arguments.trailing)) {
    if (contains(Strings{"--detach", "--grid", "--set", "--executor"}, word)) {
      print_notice(
          fmt::format("note: {} goes to the target's command; mlbuild's own options come before `--`", word));
    }
  }
  std::optional<RevisionMetrics> baseline;
  if (const std::optional<std::string> revision = arguments.value("--baseline")) {
    baseline = RevisionMetrics::of(workspace, *revision);
  }
  if (arguments.has("--watch")) {
    return watch(arguments, workspace);
  }
  workspace.pins->freeze(recall(workspace.frozen, FrozenReads::Kind::Text, workspace.lock_file(),
                                [&] { return read_if_present(workspace.lock_file()).value_or(""); }));
  const std::optional<std::string> reads_file = take_reads_file();
  Spawner spawner;

  // Never freed: taking a large graph apart would add a tenth to a build with nothing to do.
  static PackageSet* packages = nullptr;
  packages = new PackageSet(workspace, overrides_of(arguments, workspace));
  // It makes folders and files, so it comes no sooner than it must: faulty declarations leave nothing behind.
  const Lazy<BuildSession> session([&] { return BuildSession(workspace, spawner, options, arguments); });
  const bool needs_declarations =
      arguments.has("--profile") || arguments.has("--junit") || arguments.has("--summary");
  std::vector<Pattern> patterns = patterns_of(arguments, workspace);
  if (!needs_declarations && !baseline && !reads_file && !workspace.frozen && !options.is_grid &&
      status_of(workspace.state_folder()).exists()) {
    patterns = session->engine().narrow(patterns, *packages);
  }
  const std::unique_ptr<const Grid> grid =
      options.is_grid ? std::make_unique<Grid>(arguments, workspace) : nullptr;
  const Graph graph = grid ? grid->graph
                           : load_graph(workspace, *packages, patterns,
                                        options.keep_going ? LoadPurpose::KeepGoing : LoadPurpose::Build);
  const double loaded = steady_seconds();

  if (detachment.is_submitting()) {
    return detachment.submit(arguments, workspace, graph, session->engine(), options);
  }
  catch_interrupts();
  if (baseline) {
    Terminal notices;
    baseline->look_up(workspace, graph, options, spawner, notices);
    session->compare_with(*baseline);
  }
  session->number = detachment.number;
  const BuildSummary summary = session->build(graph);
  // Any file may mend a fault, which is what --watch assumes when it gets no reads.
  if (reads_file &&
      std::ranges::none_of(graph.targets, [](const Target* target) { return target->fault != nullptr; })) {
    write_reads(*reads_file, *packages, summary.reports);
  }
  const BuildEnd& counts = summary.counts;
  const bool found_stale = arguments.has("--fail-if-stale") && summary.stale > 0;
  if (workspace.cache.max_size && !options.is_dry_run() && counts.status != RunStatus::Cancelled &&
      counts.ran + counts.failed > 0) {
    for (const std::string& notice :
         apply_size_cap(session->engine().store().layout(), *workspace.cache.max_size)) {
      session->terminal().notice(notice);
    }
  }
  const std::string line = summary_line(summary, steady_seconds() - started, options.is_dry_run());
  if (!arguments.has("--quiet") || !summary.ok() || found_stale) {
    session->terminal().say(line);
  }
  if (arguments.json()) {
    print_build_json(summary, summary.ok() && !found_stale);
  }
  std::deque<TargetReport> copies;
  Privacy privacy(workspace, session->engine().store());
  const bool publishes =
      needs_declarations || !workspace.notify.webhook.empty() || !workspace.notify.command.empty();
  const BuildSummary shown = publishes ? public_summary(summary, copies, privacy) : BuildSummary();
  if (const std::optional<std::string> path = arguments.value("--junit")) {
    write_report_file(*path, junit_xml(shown, found_stale));
  }
  if (const std::optional<std::string> path = arguments.value("--summary")) {
    write_report_file(*path, summary_markdown(shown, line, found_stale));
  }
  if (const std::optional<std::string> path = arguments.value("--profile")) {
    write_profile(*path, summary, started, loaded);
  }
  notify(workspace, shown, line, steady_seconds() - started, session->terminal());
  if (counts.status == RunStatus::Cancelled) {
    return 130;
  }
  return summary.ok() && !found_stale ? 0 : 1;
}

}  // namespace

CommandSpec build_command() {
  return {
      "build",
      "Bring targets up to date",
      "PATTERN... -- [FLAG...]",
      {
          kSetOption,
          {"--grid", "[LABEL.]KEY=A,B",
           "Build once for each value, and leave mlbuild-out alone; several multiply"},
          {"-j,--jobs", "N", "How many CPUs the steps may use; by default, all"},
          {"-k,--keep-going", "", "After a failure, build what does not need it"},
          {"-n,--dry-run", "", "Say what would run and why; run nothing"},
          kQuietOption,
          {"--force", "", "Run the named targets again and replace their results"},
          {"--check", "", "Run everything again and compare the bytes; replace nothing"},
          kExactOption,
          kLockedOption,
          {"--keep-failed", "", "Keep the folder of a step that fails"},
          {"--watch", "", "Build again at every edit"},
          {"--experiment", "NAME", "Group this build's runs under a name"},
          {"--executor", "NAME", "Where to run: local, or an executor of workspace.toml"},
          {"--detach", "", "Freeze the build, print its number, and queue it in the background"},
          {"--fail-if-stale", "", "With -n, exit 1 if anything would run"},
          {"--junit", "FILE", "Write the steps and gates as JUnit XML"},
          {"--summary", "FILE", "Write the steps and gates as Markdown"},
          {"--baseline", "REVISION", "Show each metric's cached value at that git revision"},
          {"--profile", "FILE", "Write a Chrome trace of the build, with its critical path"},
      },
      {
          "mlbuild //models:fashion_test",
          "mlbuild //models:fashion_test --set //models:fashion_train.lr=0.05",
          "mlbuild :train -- --lr 0.3 --amp",
          "mlbuild :test --grid lr=0.1,0.01 --grid seed=1,2,3 --detach",
          "mlbuild -n //...",
      },
      [](const Arguments& arguments) { return Detachment::run(arguments, build); },
      "The word build may be left out. A pattern is a label such as //models:train, or :train for a target "
      "in this folder; //models:all for a package; or //models/... and //... for all packages below a "
      "folder. Outputs appear in mlbuild-out/. Flags after -- go to the command of the one target that is "
      "named.",
  };
}

}  // namespace mlbuild::cli
