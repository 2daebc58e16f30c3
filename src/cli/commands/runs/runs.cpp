#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/output/layout.h"
#include "cli/output/run_json.h"
#include "cli/output/run_text.h"
#include "cli/params_remover.h"
#include "cli/registry_access.h"
#include "cli/run_lookup.h"
#include "cli/runs_over.h"
#include "lineage/run_search.h"
#include "lineage/runs_csv.h"
#include "os/machine.h"
#include "os/process/interrupt.h"
#include "team/mlflow_copy.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {
namespace {

using VersionNumbers = std::map<RunNumber, int>;

constexpr int kRowsOfTable = 20;
constexpr std::string_view kLastFixedHeading = "TIME";

bool wants_table(const Arguments& arguments) {
  return !arguments.json() && !arguments.has("--csv") && !arguments.has("--to-mlflow");
}

/// The part of a search that needs no database to make sense.
RunSearch read_filters(const Workspace& workspace, const Arguments& arguments) {
  RunSearch search{.experiments = arguments.values("--experiment"),
                   .users = arguments.values("--user"),
                   .build = arguments.count("--build"),
                   .with_shares = arguments.has("--shares"),
                   .ascending = arguments.has("--ascending"),
                   .limit = arguments.count("--limit")};
  search.patterns = transformed(arguments.operands, std::bind_front(&Workspace::parse_pattern, &workspace));
  for (const std::string& name : arguments.values("--status")) {
    const std::optional<RunStatus> status = value_named<RunStatus>(name);
    if (!status) {
      const auto names = value_names(RunStatus());
      throw usage_error(quote(name) + " is not a status of a run",
                        choice_hint(name, {names.begin(), names.end()}));
    }
    search.statuses.push_back(*status);
  }
  if (const auto seconds = arguments.parsed("--since", parse_duration, "a duration such as 90m or 7d")) {
    search.since_ms =
        static_cast<int64_t>(std::max(0.0, static_cast<double>(unix_milliseconds()) - *seconds * 1000));
  }
  return search;
}

/// Leaves the runs only the params that tell them from other runs of their targets, or were asked about.
void keep_telling_params(Lineage& lineage, const RunSearch& search, std::vector<StoredRun>& runs) {
  Strings asked{search.order.name};
  for (const RunCondition& condition : search.conditions) {
    asked.push_back(condition.key.name);
  }
  std::map<std::string, Strings> varying;
  for (StoredRun& run : runs) {
    const std::string target = target_of(run.record.label);
    if (!run.params.empty() && !varying.contains(target)) {
      varying[target] = varying_params(lineage, target);
    }
    std::erase_if(run.params, [&](const auto& param) {
      return !contains(asked, param.first) && !contains(varying[target], param.first);
    });
  }
}

std::vector<StoredRun> find_runs(const Workspace& workspace, Lineage& lineage, const Arguments& arguments,
                                 RunSearch search) {
  for (const std::string& text : arguments.values("--run")) {
    search.numbers.push_back(look_up_run(workspace, lineage, text, Prefer::PresentOutputs));
  }
  const sqlite::Transaction snapshot = lineage.snapshot();
  for (const std::string& condition : arguments.values("--where")) {
    search.conditions.push_back(parse_run_condition(lineage, condition));
  }
  search.order = parse_run_key(lineage, arguments.value("--sort").value_or("run"));
  std::vector<StoredRun> runs =
      transformed(search_runs(lineage, search), std::bind_front(&Lineage::summary, &lineage));
  if (wants_table(arguments)) {
    keep_telling_params(lineage, search, runs);
  }
  return runs;
}

/// With `joins_values`, the experiment, the params and the metrics are one column.
std::vector<Strings> table_rows(const std::vector<StoredRun>& runs, const VersionNumbers& versions,
                                bool joins_values) {
  const bool names_users =
      std::ranges::any_of(runs, [me = author_name()](const StoredRun& run) { return run.record.user != me; });
  std::vector<Strings> rows{{"RUN", "TARGET", "STATUS", "STARTED", "TIME", "USER",
                             std::string(kVersionHeading), "EXPERIMENT", "PARAMS", "METRICS", "TAGS",
                             "NOTE"}};
  for (const StoredRun& run : runs) {
    rows.push_back({std::to_string(run.number), printable(run.record.label),
                    std::string(name_of(run.record.status)), time_text(run.record.started_ms),
                    run_duration_text(run), names_users ? printable(run.record.user) : "",
                    versions.contains(run.number) ? version_text(versions.at(run.number)) : "",
                    printable(run.experiment), join(param_texts(run), " "), join(metric_texts(run), " "),
                    join(run.tags, " "), printable(run.note)});
  }
  const Strings value_headings(std::ranges::find(rows[0], kLastFixedHeading) + 1, rows[0].end());
  drop_empty_columns(rows);
  const size_t value_columns = std::ranges::count_if(
      rows[0], [&](const std::string& heading) { return contains(value_headings, heading); });
  for (Strings& row : rows) {
    if (joins_values) {
      Strings values(row.end() - static_cast<ptrdiff_t>(value_columns), row.end());
      row.resize(row.size() - value_columns);
      std::erase(values, "");
      row.push_back(join(values, "  "));
    }
  }
  return rows;
}

void print_table(const std::vector<StoredRun>& runs, const VersionNumbers& versions) {
  const size_t width = width_of(stdout);
  const std::string whole = table_text(table_rows(runs, versions, false), kUnlimitedWidth);
  const bool fits = columns_in(std::ranges::max(split(whole, '\n'), {}, columns_in)) <= width;
  fmt::print("{}", fits ? whole : table_text(table_rows(runs, versions, true), width));
  const auto with_version = [&](int version, const std::string& target) {
    return std::ranges::find_if(runs, [&](const StoredRun& run) {
      return versions.contains(run.number) && versions.at(run.number) == version &&
             (target.empty() || target_of(run.record.label) == target);
    });
  };
  if (const auto later = with_version(2, ""); later != runs.end()) {
    print_wrapped(versions_note(with_version(1, target_of(later->record.label))->number, later->number));
  }
}

void print_runs_json(std::optional<Lineage>& lineage, const std::vector<StoredRun>& runs) {
  std::map<RunNumber, std::set<RunParam>> upstream =
      lineage ? upstream_params_of(*lineage, transformed(runs, &StoredRun::number)) : decltype(upstream)();
  Json listed = Json::array();
  for (const StoredRun& run : runs) {
    Json& params = listed.emplace_back(run_summary_json(run))["upstream_params"] = Json::object();
    for (const auto& [name, json] :
         params_by_name(upstream[run.number], [](const RunParam& /*param*/) { return true; })) {
      params[name] = param_json(json);
    }
  }
  print_json({{"ok", !runs.empty()}, {"runs", std::move(listed)}});
}

/// A build that has just begun has no runs yet.
std::string build_note(std::optional<Lineage>& lineage, std::optional<int> build) {
  const std::optional<RunStatus> status = build && lineage ? lineage->build_status(*build) : std::nullopt;
  return status ? fmt::format("; build {} is {}", *build, name_of(*status)) : "";
}

std::string label_note(std::optional<Lineage>& lineage, const std::vector<Pattern>& patterns) {
  if (!lineage || patterns.size() != 1 || patterns[0].scope != Pattern::Scope::Target) {
    return {};
  }
  const Label& label = patterns[0].label;
  const Strings known = transformed(lineage->labels(), target_of);
  if (contains(known, target_of(label.text()))) {
    return {};
  }
  const auto elsewhere = std::ranges::find_if(
      known, [&](const std::string& other) { return other.ends_with(":" + label.name); });
  const std::string hint =
      elsewhere != known.end() ? "did you mean " + *elsewhere + "?" : spelling_hint(label.text(), known);
  return printable(" of " + label.text() + (hint.empty() ? "" : "; " + hint));
}

int copy_runs(const std::string& uri, RunNumbers runs, const Workspace& workspace, Lineage& lineage,
              bool as_json) {
  catch_interrupts();
  RegistryAccess access(workspace);
  std::ranges::sort(runs);
  const auto [copied, present, under_way] = team::copy_to_mlflow(uri, runs, lineage, workspace, access.store);
  print_answer(as_json,
               {{"ok", true}, {"copied", copied}, {"already_there", present}, {"under_way", under_way}},
               fmt::format("copied {} to {}{}{}", counted(copied, "run"), printable(url_for_display(uri)),
                           present > 0 ? fmt::format("; it had {} already", present) : "",
                           under_way > 0 ? fmt::format("; left out {} under way", under_way) : ""));
  return 0;
}

int run_runs(const Arguments& arguments) {
  if (arguments.json() && arguments.has("--csv")) {
    throw usage_error("--json and --csv cannot be used together");
  }
  const Workspace workspace = Workspace::find();
  RunSearch search = read_filters(workspace, arguments);
  if (arguments.has("--over") && arguments.has("--run")) {
    throw usage_error("--over and --run cannot be used together");
  }
  if (arguments.has("--to-mlflow") && (arguments.has("--over") || arguments.has("--csv"))) {
    throw usage_error("--to-mlflow cannot be used with --over or --csv");
  }
  if (arguments.has("--over")) {
    return list_run_groups(workspace, arguments, std::move(search));
  }
  const std::vector<Pattern> patterns = search.patterns;
  const bool abridged = !search.limit && wants_table(arguments);
  if (abridged) {
    search.limit = kRowsOfTable + 1;
  }
  std::optional<Lineage> lineage = Lineage::open(workspace.lineage_file());
  std::vector<StoredRun> runs =
      lineage ? find_runs(workspace, *lineage, arguments, std::move(search)) : std::vector<StoredRun>();
  if (const std::optional<std::string> uri = arguments.value("--to-mlflow");
      uri && lineage && !runs.empty()) {
    return copy_runs(*uri, transformed(runs, &StoredRun::number), workspace, *lineage, arguments.json());
  }
  const bool has_more = abridged && runs.size() > kRowsOfTable;
  if (has_more) {
    runs.pop_back();
  }
  if (arguments.json()) {
    print_runs_json(lineage, runs);
    return runs.empty() ? 1 : 0;
  }
  auto [versions, upstream_params] =
      lineage ? contrast_runs(*lineage, params_remover(workspace), transformed(runs, &StoredRun::number))
              : RunContrasts();
  for (StoredRun& run : runs) {
    run.params.merge(upstream_params[run.number]);
  }
  if (arguments.has("--csv")) {
    fmt::print("{}", runs_csv(runs, versions));
  } else if (runs.empty()) {
    fmt::print(stderr, "no runs found{}{}\n", build_note(lineage, arguments.count("--build")),
               label_note(lineage, patterns));
  } else if (has_more) {
    print_table(runs, versions);
    fmt::print("there are more; --limit shows them\n");
  } else {
    print_table(runs, versions);
  }
  return runs.empty() ? 1 : 0;
}

}  // namespace

CommandSpec runs_command() {
  return {
      .name = "runs",
      .summary = "List past runs with their params and metrics, newest first",
      .operands = "[PATTERN...]",
      .options =
          {
              {"--experiment", "NAME", "Only the runs of this experiment"},
              {"--user", "NAME", "Only the runs of this user"},
              {"--status", "STATUS", "Only runs that are running, done, failed, stopped, cancelled or lost"},
              {"--run", "RUN", "Only this run, by its number, id, tag or label"},
              {"--build", "NUMBER", "Only the runs of this build"},
              {"--since", "DURATION", "Only runs that started in the last 90m, 7d and so on"},
              {"--where", "CONDITION", "Only runs whose metric or param compares so: 'accuracy>=0.9'"},
              {"--sort", "NAME", "Highest first, by a metric, a param, run, started or seconds"},
              {"--over", "PARAM", "Average the runs that differ only in this param, such as seed"},
              {"--shares", "", "List the shares of targets with `each` too"},
              {"--ascending", "", "Lowest first"},
              {"--limit", "COUNT", "At most so many (default: 20 in a table, else all)"},
              {"--csv", "", "Write CSV, with a column for each param and metric"},
              {"--to-mlflow", "URI", "Copy the runs to an MLflow tracking server"},
          },
      .examples = {"mlbuild runs //models:all --sort accuracy --limit 5",
                   "mlbuild runs //models:test --over seed",
                   "mlbuild runs --where 'lr<0.1' --where 'loss<0.5' --csv > runs.csv"},
      .run = run_runs,
  };
}

}  // namespace mlbuild::cli
