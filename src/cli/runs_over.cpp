#include "cli/runs_over.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "base/units.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "cli/output/run_text.h"
#include "cli/params_remover.h"
#include "graph/metric_names.h"
#include "lineage/run_groups.h"
#include "lineage/runs_csv.h"

namespace mlbuild::cli {
namespace {

struct RankedGroup : RunGroup {
  Standing standing = Standing::Unranked;
};

/// The groups of one target.
struct GroupTable {
  std::vector<RankedGroup> groups;
  std::string metric;  ///< That they are sorted and ranked by; empty if they have none.
  bool is_lowest_top = false;
  size_t tied = 0;  ///< Counted before `--limit`.

  /// Nothing is called the best unless the metric's name says which way is better.
  std::string rank_text(Standing standing) const {
    using Words = std::array<const char*, 4>;
    const Words words = is_lower_better(metric).has_value() ? Words{"", "best", "tied", "worse"}
                        : is_lowest_top                     ? Words{"", "lowest", "tied", "higher"}
                                                            : Words{"", "highest", "tied", "lower"};
    return words.at(static_cast<size_t>(standing));
  }
};

Estimate estimate_in(const RunGroup& group, const std::string& metric) {
  const auto found = group.metrics.find(metric);
  return found != group.metrics.end() ? found->second : Estimate::of({});
}

template <class Member>
std::set<std::string> names_among(const std::vector<RankedGroup>& groups, Member RunGroup::* member) {
  std::set<std::string> names;
  for (const RunGroup& group : groups) {
    for (const auto& entry : group.*member) {
      names.insert(entry.first);
    }
  }
  return names;
}

/// A metric of validation comes first, then one whose name says which way is better, and those of training
/// last among equals.
std::string default_metric(const std::vector<RankedGroup>& groups) {
  const std::set<std::string> names = names_among(groups, &RunGroup::metrics);
  const auto place = [](const std::string& name) {
    return std::tuple(!contains(lowercase(name), "val"), !is_lower_better(name).has_value(),
                      contains(lowercase(name), "train"));
  };
  return names.empty() ? "" : *std::ranges::min_element(names, {}, place);
}

/// Only one metric is judged, as each further one would be another chance of a false winner.
void rank_groups(GroupTable& table, const std::string& asked, bool is_ascending) {
  std::vector<RankedGroup>& groups = table.groups;
  table.metric = asked.empty() ? default_metric(groups) : asked;
  table.is_lowest_top = is_lower_better(table.metric).value_or(is_ascending);
  if (groups.size() > 1) {
    const std::vector<Standing> standings = rank_means(
        transformed(groups, [&](const RunGroup& group) { return estimate_in(group, table.metric); }),
        table.is_lowest_top);
    for (size_t i = 0; i < groups.size(); ++i) {
      groups[i].standing = standings[i];
    }
    table.tied = std::ranges::count(standings, Standing::Tied);
  }
  const bool ascends = is_ascending || table.is_lowest_top;
  std::ranges::stable_sort(groups, {}, [&](const RunGroup& group) {
    const double mean = estimate_in(group, table.metric).mean;
    return std::isnan(mean) ? std::pair(true, 0.0) : std::pair(false, ascends ? mean : -mean);
  });
}

std::string sorted_metric(Lineage& lineage, const Arguments& arguments) {
  const std::optional<std::string> name = arguments.value("--sort");
  const RunKey key = parse_run_key(lineage, name.value_or("run"));
  if (name && key.kind != RunKey::Kind::Metric) {
    throw usage_error("with --over, --sort takes a metric, and not " + quote(*name));
  }
  return key.name;
}

std::vector<GroupTable> find_groups(const Workspace& workspace, Lineage& lineage, const Arguments& arguments,
                                    RunSearch search) {
  const sqlite::Transaction snapshot = lineage.snapshot();
  for (const std::string& name : arguments.values("--over")) {
    parse_run_key(lineage, "params." + name);  // It throws if no run has that param.
  }
  for (const std::string& condition : arguments.values("--where")) {
    search.conditions.push_back(parse_run_condition(lineage, condition));
  }
  const std::string metric = sorted_metric(lineage, arguments);
  const std::optional<int64_t> limit = std::exchange(search.limit, std::nullopt);
  RunVersions versions(lineage, params_remover(workspace), arguments.values("--over"));
  std::vector<GroupTable> tables;
  for (RunGroup& group : group_runs(lineage, versions, search_runs(lineage, search))) {
    if (tables.empty() || tables.back().groups[0].target != group.target) {
      tables.emplace_back();
    }
    tables.back().groups.push_back({std::move(group)});
  }
  for (GroupTable& table : tables) {
    rank_groups(table, metric, arguments.has("--ascending"));
    if (limit && std::ssize(table.groups) > *limit) {
      table.groups.resize(*limit);
    }
  }
  return tables;
}

Json group_json(const RankedGroup& group, const GroupTable& table) {
  Json json{{"label", group.target},
            {"code_data", group.version},
            {"runs", group.runs},
            {"params", Json::object()},
            {"metrics", Json::object()}};
  for (const auto& [name, value] : group.params) {
    json["params"][name] = param_json(value);
  }
  for (const auto& [name, estimate] : group.metrics) {
    Json& metric = json["metrics"][name] = {{"count", estimate.count},
                                            {"mean", metric_json(estimate.mean)},
                                            {"sd", metric_json(estimate.sd)},
                                            {"low", metric_json(estimate.low)},
                                            {"high", metric_json(estimate.high)}};
    if (name == table.metric && group.standing != Standing::Unranked) {
      metric["rank"] = table.rank_text(group.standing);
    }
  }
  return json;
}

/// A line for each metric of each group.
std::string groups_csv(const std::vector<GroupTable>& tables) {
  std::set<std::string> params;
  for (const GroupTable& table : tables) {
    params.merge(names_among(table.groups, &RunGroup::params));
  }
  Strings header{"label", "code_data", "metric", "count", "mean", "sd", "low", "high", "rank"};
  for (const std::string& name : params) {
    header.push_back("params." + name);
  }
  std::string csv = csv_line(header);
  for (const GroupTable& table : tables) {
    for (const RankedGroup& group : table.groups) {
      for (const auto& [metric, estimate] : group.metrics) {
        Strings row{group.target, std::to_string(group.version), metric, std::to_string(estimate.count)};
        for (const double value : {estimate.mean, estimate.sd, estimate.low, estimate.high}) {
          row.push_back(fmt::format("{}", value));
        }
        row.push_back(metric == table.metric ? table.rank_text(group.standing) : "");
        for (const std::string& name : params) {
          row.push_back(group.params.contains(name) ? csv_param(group.params.at(name)) : "");
        }
        csv += csv_line(row);
      }
    }
  }
  return csv;
}

std::map<std::string, std::string> shared_params(const std::vector<RankedGroup>& groups) {
  std::map<std::string, std::string> shared = groups[0].params;
  for (const RunGroup& group : groups) {
    std::erase_if(shared, [&](const auto& param) {
      const auto own = group.params.find(param.first);
      return own == group.params.end() || own->second != param.second;
    });
  }
  return shared;
}

std::string telling_params_text(const RunGroup& group, const std::map<std::string, std::string>& shared) {
  StoredRun shown{.params = group.params};
  std::erase_if(shown.params, [&](const auto& param) { return shared.contains(param.first); });
  return join(param_texts(shown), " ");
}

std::string estimates_text(const RunGroup& group, const std::string& first) {
  Strings texts;
  for (const auto& [name, estimate] : group.metrics) {
    std::string text = printable(name) + "=" + metric_text(estimate.mean);
    if (std::isfinite(estimate.sd)) {
      text += fmt::format(" (sd {}, {} to {})", metric_text(estimate.sd), metric_text(estimate.low),
                          metric_text(estimate.high));
    }
    if (estimate.count < group.runs.size()) {
      text += " in " + counted(estimate.count, "run");
    }
    texts.insert(name == first ? texts.begin() : texts.end(), std::move(text));
  }
  return join(texts, "  ");
}

/// Empty if there is nothing to compare.
std::string verdict_text(const GroupTable& table) {
  const std::string top = table.rank_text(Standing::Best);
  if (table.tied > 0) {
    return fmt::format("by {}, {} cannot be told from the {}; more runs may settle it",
                       printable(table.metric), counted(table.tied, "tied group"), top);
  }
  return std::ranges::count(table.groups, Standing::Worse, &RankedGroup::standing) == 0
             ? ""
             : fmt::format(
                   "by {}, the {} differs from each other ranked group by more than chance would explain",
                   printable(table.metric), top);
}

void print_groups(const GroupTable& table) {
  const bool has_versions =
      std::ranges::any_of(table.groups, [](const RunGroup& group) { return group.version > 1; });
  const std::map<std::string, std::string> shared = shared_params(table.groups);
  std::vector<Strings> rows{
      {"TARGET", std::string(kVersionHeading), "PARAMS", "RUNS", "RANK", "MEAN (SD, 95% INTERVAL)"}};
  for (const RankedGroup& group : table.groups) {
    rows.push_back({printable(group.target), has_versions ? version_text(group.version) : "",
                    telling_params_text(group, shared), std::to_string(group.runs.size()),
                    table.rank_text(group.standing), estimates_text(group, table.metric)});
  }
  drop_empty_columns(rows);
  fmt::print("{}", table_text(rows, width_of(stdout)));
  if (const std::string verdict = verdict_text(table); !verdict.empty()) {
    print_wrapped(verdict);
  }
  if (table.groups.size() > 1 &&
      std::ranges::any_of(table.groups, [](const RunGroup& group) { return group.runs.size() == 1; })) {
    print_wrapped("a group of one run has no rank, as its spread is not known");
  }
  const RunGroup& first = table.groups[0];
  const auto other = std::ranges::find_if(
      table.groups, [&](const RunGroup& group) { return group.version != first.version; });
  if (other != table.groups.end()) {
    print_wrapped(versions_note(first.runs[0], other->runs[0]));
  }
}

}  // namespace

int list_run_groups(const Workspace& workspace, const Arguments& arguments, RunSearch search) {
  std::optional<Lineage> lineage = Lineage::open(workspace.lineage_file());
  const std::vector<GroupTable> tables =
      lineage ? find_groups(workspace, *lineage, arguments, std::move(search)) : std::vector<GroupTable>();
  if (arguments.json()) {
    Json groups = Json::array();
    for (const GroupTable& table : tables) {
      for (const RankedGroup& group : table.groups) {
        groups.push_back(group_json(group, table));
      }
    }
    print_json({{"ok", !tables.empty()}, {"groups", groups}});
  } else if (arguments.has("--csv")) {
    fmt::print("{}", groups_csv(tables));
  } else if (tables.empty()) {
    fmt::print(stderr, "no finished runs found with {}\n",
               printable(join(arguments.values("--over"), " or ")));
  } else {
    for (const GroupTable& table : tables) {
      fmt::print("{}", &table == tables.data() ? "" : "\n");
      print_groups(table);
    }
  }
  return tables.empty() ? 1 : 0;
}

}  // namespace mlbuild::cli
