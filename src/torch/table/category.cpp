#include "table/category.h"

#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "step/context.h"
#include "table/column.h"
#include "table/text.h"

namespace mlbuild::trainer {
namespace {

bool lists(const std::vector<std::string>& texts, std::string_view cell) {
  return std::ranges::find(texts, cell) != texts.end();
}

/// The form in which a model stores a category. It keeps the case of letters outside Latin-1, so that the
/// same table gives the same names under both of the rules that ignore case.
std::string category_name(std::string_view cell, CaseRule rule) {
  static const RE2 decimal(R"((-?\d+)[.,](\d*?)0*)");
  const std::string text = rule == CaseRule::kIgnoreInLatin1 ? std::string(cell) : compose(cell);
  std::string name = rule == CaseRule::kMatch || text.size() == 1 ? plain_form(text) : fold_latin1(text);
  while (name.size() > 2 && name.ends_with('.')) {
    name.pop_back();
  }
  std::string whole;
  std::string fraction;
  if (RE2::FullMatch(name, decimal, &whole, &fraction)) {
    return fraction.empty() ? whole : whole + "." + fraction;
  }
  return name;
}

std::string key_of_name(const std::string& name, CaseRule rule) {
  return rule == CaseRule::kIgnore && !is_one_character(name) ? lower_case(name) : name;
}

std::unordered_set<std::string_view> distinct_cells(const Table& table, size_t column) {
  std::unordered_set<std::string_view> cells;
  for (const Record& row : table.rows) {
    cells.insert(row.cells[column]);
  }
  return cells;
}

/// For example `"AA", "Aa" and "aa"`, of two or more.
std::string quoted_list(const std::set<std::string>& texts) {
  constexpr size_t kMostShown = 4;
  const auto last = std::next(texts.begin(), static_cast<int>(std::min(texts.size(), kMostShown)) - 1);
  return fmt::format(R"("{}" and "{}")", fmt::join(texts.begin(), last, "\", \""), *last);
}

}  // namespace

bool is_missing_category(const Table& table, std::string_view cell) {
  return is_missing(table, cell) && !lists(table.dialect.not_missing, cell);
}

bool is_presumed_missing(const Table& table, std::string_view cell) {
  return !cell.empty() && is_missing_category(table, cell) && !lists(table.dialect.missing, cell);
}

std::string category_key(std::string_view cell, CaseRule rule) {
  return key_of_name(category_name(cell, rule), rule);
}

std::map<std::string, size_t> count_categories(const Table& table, size_t column, const Rows& rows) {
  const CaseRule rule = table.dialect.case_rule();
  std::unordered_map<std::string_view, size_t> by_cell;
  for (const int64_t row : rows) {
    ++by_cell[table.rows[row].cells[column]];
  }
  std::map<std::string, size_t> by_name;
  for (const auto& [cell, count] : by_cell) {
    by_name[is_missing_category(table, cell) ? "" : category_name(cell, rule)] += count;
  }
  std::map<std::string, std::string> first_names;
  std::map<std::string, size_t> counts;
  for (const auto& [name, count] : by_name) {
    const std::string& first = first_names.try_emplace(key_of_name(name, rule), name).first->second;
    counts[first] += count;
  }
  return counts;
}

std::vector<std::optional<int64_t>> find_categories(const Table& table, size_t column, const Rows& rows,
                                                    const std::vector<std::string>& names, CaseRule rule) {
  std::map<std::string, int64_t> by_key;
  for (int64_t index = 0; index < std::ssize(names); ++index) {
    by_key.emplace(key_of_name(names[index], rule), index);
  }
  std::unordered_map<std::string_view, std::optional<int64_t>> by_cell;
  std::vector<std::optional<int64_t>> indices;
  indices.reserve(rows.size());
  for (const int64_t row : rows) {
    const std::string& cell = table.rows[row].cells[column];
    const auto [entry, is_new] = by_cell.try_emplace(cell);
    if (is_new) {
      const auto found = by_key.find(is_missing_category(table, cell) ? "" : category_key(cell, rule));
      entry->second = found == by_key.end() ? std::nullopt : std::optional(found->second);
    }
    indices.push_back(entry->second);
  }
  return indices;
}

void warn_of_merged_case(const Table& table, size_t column) {
  if (table.dialect.match_case) {
    return;
  }
  std::map<std::string, std::set<std::string>> spellings;
  for (const std::string_view cell : distinct_cells(table, column)) {
    if (!is_missing_category(table, cell)) {
      spellings[category_key(cell, CaseRule::kIgnore)].insert(category_key(cell, CaseRule::kMatch));
    }
  }
  std::erase_if(spellings, [](const auto& item) { return item.second.size() == 1; });
  if (spellings.empty()) {
    return;
  }
  warn(fmt::format(
      "{}: in column \"{}\", {} count as one value{}; set the param match_case to true to keep them apart, "
      "or to "
      "false if that is right",
      table.file_name, table.columns[column], quoted_list(spellings.begin()->second),
      spellings.size() > 1 ? fmt::format(", as do the spellings of {} more", spellings.size() - 1) : ""));
}

void warn_of_merged_missing(const Table& table, size_t column) {
  std::set<std::string> spellings;
  for (const std::string_view cell : distinct_cells(table, column)) {
    if (is_missing_category(table, cell)) {
      spellings.emplace(cell);
    }
  }
  const auto is_presumed = [&](const std::string& cell) { return is_presumed_missing(table, cell); };
  if (spellings.size() > 1 && std::ranges::any_of(spellings, is_presumed)) {
    warn(
        fmt::format("{}: in column \"{}\", {} count as one missing value; list a category in the param "
                    "not_missing, and a "
                    "missing value in missing",
                    table.file_name, table.columns[column], quoted_list(spellings)));
  }
}

}  // namespace mlbuild::trainer
