#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/output/layout.h"
#include "cli/output/run_json.h"
#include "cli/output/run_text.h"
#include "lineage/run_search.h"
#include "lineage/runs_csv.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {
namespace {

constexpr int kRowsOfTable = 20;
constexpr size_t kFirstValueColumn = 5;

bool wants_table(const Arguments& arguments) {
  return !arguments.json() && !arguments.has("--csv");
}

/// The part of a search that needs no database to make sense.
RunSearch read_filters(const Workspace& workspace, const Arguments& arguments) {
  RunSearch search{.experiments = arguments.values("--experiment"),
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
    const std::string target = run.record.label.substr(0, run.record.label.find('['));
    if (!run.params.empty() && !varying.contains(target)) {
      varying[target] = varying_params(lineage, target);
    }
    std::erase_if(run.params, [&](const auto& param) {
      return !contains(asked, param.first) && !contains(varying[target], param.first);
    });
  }
}

std::vector<StoredRun> find_runs(Lineage& lineage, const Arguments& arguments, RunSearch search) {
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
std::vector<Strings> table_rows(const std::vector<StoredRun>& runs, bool joins_values) {
  std::vector<Strings> rows{
      {"RUN", "TARGET", "STATUS", "STARTED", "TIME", "EXPERIMENT", "PARAMS", "METRICS", "TAGS", "NOTE"}};
  for (const StoredRun& run : runs) {
    rows.push_back({std::to_string(run.number), printable(run.record.label),
                    std::string(name_of(run.record.status)), time_text(run.record.started_ms),
                    run_duration_text(run), printable(run.experiment), join(param_texts(run), " "),
                    join(metric_texts(run), " "), join(run.tags, " "), printable(run.note)});
  }
  size_t value_columns = rows[0].size() - kFirstValueColumn;
  for (size_t column = rows[0].size(); column-- > 0;) {
    if (std::all_of(rows.begin() + 1, rows.end(),
                    [column](const Strings& row) { return row[column].empty(); })) {
      value_columns -= static_cast<size_t>(column >= kFirstValueColumn);
      for (Strings& row : rows) {
        row.erase(row.begin() + static_cast<ptrdiff_t>(column));
      }
    }
  }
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

void print_table(const std::vector<StoredRun>& runs) {
  const size_t width = width_of(stdout);
  const std::string whole = table_text(table_rows(runs, false), kUnlimitedWidth);
  const bool fits = columns_in(std::ranges::max(split(whole, '\n'), {}, columns_in)) <= width;
  fmt::print("{}", fits ? whole : table_text(table_rows(runs, true), width));
}

/// A build that has just begun has no runs yet.
std::string build_note(std::optional<Lineage>& lineage, std::optional<int> build) {
  const std::optional<RunStatus> status = build && lineage ? lineage->build_status(*build) : std::nullopt;
  return status ? fmt::format("; build {} is {}", *build, name_of(*status)) : "";
}

int run_runs(const Arguments& arguments) {
  if (arguments.json() && arguments.has("--csv")) {
    throw usage_error("--json and --csv cannot be used together");
  }
  const Workspace workspace = Workspace::find();
  RunSearch search = read_filters(workspace, arguments);
  const bool abridged = !search.limit && wants_table(arguments);
  if (abridged) {
    search.limit = kRowsOfTable + 1;
  }
  std::optional<Lineage> lineage = Lineage::open(workspace.lineage_file());
  std::vector<StoredRun> runs =
      lineage ? find_runs(*lineage, arguments, std::move(search)) : std::vector<StoredRun>();
  if (arguments.json()) {
    print_json({{"ok", !runs.empty()}, {"runs", transformed(runs, run_summary_json)}});
  } else if (arguments.has("--csv")) {
    fmt::print("{}", runs_csv(runs));
  } else if (runs.empty()) {
    fmt::print(stderr, "no runs found{}\n", build_note(lineage, arguments.count("--build")));
  } else if (abridged && runs.size() > kRowsOfTable) {
    runs.pop_back();
    print_table(runs);
    fmt::print("there are more; --limit shows them\n");
  } else {
    print_table(runs);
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
              {"--status", "STATUS", "Only runs that are running, done, failed, cancelled or lost"},
              {"--build", "NUMBER", "Only the runs of this build"},
              {"--since", "DURATION", "Only runs that started in the last 90m, 7d and so on"},
              {"--where", "CONDITION", "Only runs whose metric or param compares so: 'accuracy>=0.9'"},
              {"--sort", "NAME", "Highest first, by a metric, a param, run, started or seconds"},
              {"--shares", "", "List the shares of targets with `each` too"},
              {"--ascending", "", "Lowest first"},
              {"--limit", "COUNT", "At most so many (default: 20 in a table, else all)"},
              {"--csv", "", "Write CSV, with a column for each param and metric"},
          },
      .examples = {"mlbuild runs //models:all --sort accuracy --limit 5",
                   "mlbuild runs --where 'lr<0.1' --where 'loss<0.5' --csv > runs.csv"},
      .run = run_runs,
  };
}

}  // namespace mlbuild::cli
