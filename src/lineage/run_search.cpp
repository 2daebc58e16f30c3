#include "lineage/run_search.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <deque>

#include "base/units.h"
#include "lineage/schema.h"

namespace mlbuild {
namespace {

constexpr std::array<std::string_view, 7> kComparisons{"<=", ">=", "!=", "==", "=", "<", ">"};

bool has_own_table(const RunKey& key) {
  return key.kind == RunKey::Kind::Metric || key.kind == RunKey::Kind::Param;
}

/// The table that a kind has to itself, or else its column of `run`.
std::string_view sql_name(RunKey::Kind kind) {
  return std::array{"number", "started_ms", "seconds", "metric", "param"}.at(static_cast<size_t>(kind));
}

/// Where the key's values are, with the columns run, name and value.
std::string_view source_of(const RunKey& key) {
  if (!key.or_param) {
    return sql_name(key.kind);
  }
  return "(SELECT run, name, value FROM metric UNION ALL SELECT run, name, value FROM param "
         "WHERE typeof(value) IN ('integer', 'real') AND NOT EXISTS "
         "(SELECT 1 FROM metric WHERE metric.run = param.run AND metric.name = param.name))";
}

/// Hops through the index from name to name, so that the number of runs does not matter.
Strings names_in(Lineage& lineage, RunKey::Kind kind) {
  return lineage.database().column<std::string>(
      fmt::format("WITH RECURSIVE names (hop) AS (SELECT min(name) FROM {0} UNION ALL "
                  "SELECT (SELECT min(name) FROM {0} WHERE name > hop) FROM names WHERE hop IS NOT NULL) "
                  "SELECT hop FROM names WHERE hop IS NOT NULL",
                  sql_name(kind)));
}

/// Two ways to search, each quick where the other is slow.
enum class Plan {
  FirstInOrder,  ///< Tests the runs that sort first, one by one. It may find too few.
  FilterAll,     ///< Finds every match through the indexes, then sorts them.
};

/// The SQL of one search. The user's text only ever goes into its parameters.
class SearchQuery {
 public:
  SearchQuery(const RunSearch& search, const std::vector<int64_t>& dead_builds, Plan plan) : plan_(plan) {
    require_any(search.patterns, [&](const Pattern& pattern) { return matches(pattern); });
    require_any(search.statuses,
                [&](RunStatus status) { return has_status(std::string(name_of(status)), dead_builds); });
    require_any(search.experiments, [&](const std::string& name) {
      return fmt::format("experiment = {0} OR id IN (SELECT run FROM experiment_hit WHERE experiment = {0})",
                         text(name));
    });
    require_any(search.users, [&](const std::string& name) {
      return "(SELECT user FROM run_detail WHERE run_detail.run = number) = " + text(name);
    });
    if (!search.with_shares) {
      terms_.emplace_back(
          "NOT (status = 'done' AND label GLOB '*[[,]share-????????????]' AND substr(label, -13) NOT GLOB "
          "'*=*')");
    }
    if (!search.numbers.empty()) {
      terms_.push_back(fmt::format("number IN ({})", fmt::join(search.numbers, ", ")));
    }
    if (search.build) {
      terms_.push_back(fmt::format("build = {}", *search.build));
    }
    if (search.since_ms) {
      terms_.push_back(fmt::format("started_ms >= {}", *search.since_ms));
    }
    for (const RunCondition& condition : search.conditions) {
      terms_.push_back(meets(condition));
    }
    sql_ = select(search);
  }

  RunNumbers run(sqlite::Database& database) const { return database.column<RunNumber>(sql_, parameters_); }

 private:
  /// These give the placeholder for a value.
  std::string parameter(sqlite::Parameter value) {
    parameters_.push_back(value);
    return fmt::format("?{}", parameters_.size());
  }
  std::string text(std::string value) { return parameter(texts_.emplace_back(std::move(value))); }

  template <class List, class Term>
  void require_any(const List& choices, const Term& term) {
    if (!choices.empty()) {
      terms_.push_back("(" + join(transformed(choices, term), " OR ") + ")");
    }
  }

  std::string label_starts_with(const std::string& prefix) {
    const std::string first = text(prefix);
    return fmt::format("label BETWEEN {} AND {}", first, text(prefix + "\xff\xff"));
  }

  std::string matches(const Pattern& pattern) {
    if (pattern.scope == Pattern::Scope::Target) {
      const std::string itself = "label = " + text(pattern.label.text());
      return itself + " OR " + label_starts_with(pattern.label.text() + "[");
    }
    std::string package = Label{pattern.label.package, ""}.text();
    package.pop_back();
    if (pattern.scope == Pattern::Scope::Tree && pattern.label.package.empty()) {
      return "1";
    }
    const std::string inside = label_starts_with(package + ":");
    return pattern.scope == Pattern::Scope::Package ? inside
                                                    : inside + " OR " + label_starts_with(package + "/");
  }

  std::string has_status(const std::string& status, const std::vector<int64_t>& dead_builds) {
    if (dead_builds.empty()) {
      return "status = " + text(status);
    }
    return fmt::format("iif(status IN ('queued', 'running') AND build IN ({}), 'lost', status) = {}",
                       fmt::join(dead_builds, ", "), text(status));
  }

  std::string compares_param(const RunCondition& condition) {
    const std::string typed = text(condition.value);
    const std::string value = param_value_sql(typed);
    if (condition.comparison == "=" || condition.comparison == "!=") {
      // The second choice finds the string "64" for someone who typed no quotes.
      return fmt::format("value {} ({}, {})", condition.comparison == "=" ? "IN" : "NOT IN", value, typed);
    }
    // SQLite puts all text above all numbers.
    return fmt::format("value {0} {1} AND (typeof(value) = 'text') = (typeof({1}) = 'text')",
                       condition.comparison, value);
  }

  std::string meets(const RunCondition& condition) {
    const RunKey& key = condition.key;
    std::string test = key.kind == RunKey::Kind::Param
                           ? compares_param(condition)
                           : fmt::format("{} {} {}", has_own_table(key) ? "value" : sql_name(key.kind),
                                         condition.comparison, parameter(*parse_number(condition.value)));
    if (!has_own_table(key)) {
      return test;
    }
    const std::string rows = fmt::format("FROM {} WHERE name = {}", source_of(key), text(key.name));
    if (plan_ == Plan::FirstInOrder) {
      return fmt::format("(SELECT {} {} AND run = number)", test, rows);
    }
    return fmt::format("number IN (SELECT run {} AND {})", rows, test);
  }

  std::string select(const RunSearch& search) {
    constexpr int64_t kRunsTested = 2000;
    const RunKey& key = search.order;
    const std::string ranking =
        has_own_table(key) ? fmt::format("SELECT run AS ranked, value AS score FROM {} WHERE name = {}",
                                         source_of(key), text(key.name))
                           : fmt::format("SELECT number AS ranked, {} AS score FROM run", sql_name(key.kind));
    const std::string_view direction = search.ascending ? "ASC" : "DESC";
    const std::string order = key.kind == RunKey::Kind::Number
                                  ? fmt::format("ORDER BY ranked {}", direction)
                                  : fmt::format("ORDER BY score {0} NULLS LAST, ranked {0}", direction);
    const int64_t limit = search.limit.value_or(-1);
    if (terms_.empty()) {
      return fmt::format("{} {} LIMIT {}", ranking, order, limit);
    }
    // CROSS JOIN fixes which side leads.
    const std::string tables = plan_ == Plan::FilterAll ? fmt::format("run CROSS JOIN ({})", ranking)
                                                        : fmt::format("({} {} LIMIT {}) CROSS JOIN run",
                                                                      ranking, order, kRunsTested);
    return fmt::format("SELECT number FROM {} ON ranked = number WHERE {} {} LIMIT {}", tables,
                       join(terms_, " AND "), order, limit);
  }

  Plan plan_;
  std::deque<std::string> texts_;  ///< What the parameters point into.
  sqlite::Parameters parameters_;
  Strings terms_;
  std::string sql_;
};

}  // namespace

RunKey parse_run_key(Lineage& lineage, const std::string& text) {
  using Kind = RunKey::Kind;
  Strings choices;
  for (const auto& [name, kind] :
       {std::pair("run", Kind::Number), {"started", Kind::Started}, {"seconds", Kind::Seconds}}) {
    if (text == name) {
      return {kind, {}};
    }
    choices.emplace_back(name);
  }
  for (const Kind kind : {Kind::Metric, Kind::Param}) {
    const std::string prefix = fmt::format("{}s.", sql_name(kind));
    for (const std::string& name : names_in(lineage, kind)) {
      if (text == name || text == prefix + name) {
        return {kind, name,
                kind == Kind::Metric && text == name && contains(names_in(lineage, Kind::Param), name)};
      }
      choices.push_back(text.starts_with(prefix) ? prefix + name : name);
    }
  }
  sort_unique(choices);
  throw usage_error(fmt::format("no run has a metric or param {}", quote(text)),
                    printable(choice_hint(text, choices)));
}

RunCondition parse_run_condition(Lineage& lineage, const std::string& text) {
  const size_t at = std::min(text.find_first_of("<>=!"), text.size());
  const std::string_view rest = std::string_view(text).substr(at);
  const auto* const comparison =
      std::ranges::find_if(kComparisons, [&](std::string_view sign) { return rest.starts_with(sign); });
  if (at == 0 || comparison == kComparisons.end()) {
    throw usage_error(
        fmt::format("{} is not a condition", quote(text)),
        "write a metric or param, one of = != < <= > >=, and a value, in quotes: 'accuracy>=0.9'");
  }
  RunCondition condition{parse_run_key(lineage, std::string(trim(text.substr(0, at)))),
                         std::string(*comparison == "==" ? "=" : *comparison),
                         std::string(trim(rest.substr(comparison->size())))};
  if (condition.key.kind == RunKey::Kind::Started) {
    throw usage_error("a condition cannot be about \"started\"", "use --since, as in --since 2d");
  }
  const std::optional<double> number = parse_number(condition.value);
  if (condition.key.kind != RunKey::Kind::Param && !number) {
    throw usage_error(fmt::format("{} needs a number where it has {}", quote(text), quote(condition.value)));
  }
  if (number && condition.value.starts_with('.')) {
    condition.value.insert(0, "0");  // JSON has no ".5".
  }
  return condition;
}

RunNumbers search_runs(Lineage& lineage, const RunSearch& search) {
  if (search.limit) {
    RunNumbers runs = SearchQuery(search, lineage.dead_builds(), Plan::FirstInOrder).run(lineage.database());
    if (std::ssize(runs) == *search.limit) {
      return runs;
    }
  }
  return SearchQuery(search, lineage.dead_builds(), Plan::FilterAll).run(lineage.database());
}

Strings varying_params(Lineage& lineage, const std::string& target) {
  return lineage.database().column<std::string>(
      "WITH recent AS (SELECT number FROM run WHERE label = ? OR label BETWEEN ? AND ? "
      "ORDER BY number DESC LIMIT 200) "
      "SELECT name FROM recent CROSS JOIN param ON run = number GROUP BY name "
      "HAVING min(json) != max(json) OR count(*) < (SELECT count(*) FROM recent)",
      {target, target + "[", target + "[\xff\xff"});
}

}  // namespace mlbuild
