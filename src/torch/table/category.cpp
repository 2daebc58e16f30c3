#include "table/category.h"

#include <re2/re2.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "table/column.h"
#include "table/text.h"

namespace mlbuild::trainer {
namespace {

std::string_view without_full_stops(std::string_view text) {
  while (text.size() > 2 && text.ends_with('.')) {
    text.remove_suffix(1);
  }
  return text;
}

/// The form in which a model stores a category. It keeps the case of letters outside Latin-1, so that the
/// same table gives the same names under both of the rules that ignore case.
std::string category_name(std::string_view cell, MatchRule rule) {
  static const RE2 decimal(R"((-?\d+)[.,](\d*?)0*)");
  const std::string text = rule.case_rule == CaseRule::kIgnoreInLatin1 ? std::string(cell) : compose(cell);
  std::string name =
      rule.case_rule == CaseRule::kMatch || text.size() == 1 ? plain_form(text) : fold_latin1(text);
  if (rule.match_spelling) {
    return number_as_written(name);
  }
  name.resize(without_full_stops(name).size());
  std::string whole;
  std::string fraction;
  if (name.find_first_of(".,") != std::string::npos && RE2::FullMatch(name, decimal, &whole, &fraction)) {
    return fraction.empty() ? whole : whole + "." + fraction;
  }
  return name;
}

std::string key_of_name(const std::string& name, MatchRule rule) {
  return rule.case_rule == CaseRule::kIgnore && !is_one_character(name) ? lower_case(name) : name;
}

/// Sorted, so that an error names the same cells on every machine.
using Cells = std::set<std::string_view>;

Cells distinct_cells(const Table& table, size_t column) {
  Cells cells;
  for (const Record& row : table.rows) {
    cells.insert(row.cells[column]);
  }
  return cells;
}

/// Throws at two of `cells` that are one category under the table's rule, and two under `stricter`.
void check_distinct(const Table& table, const Cells& cells, const std::string& place, std::string_view param,
                    MatchRule stricter) {
  std::unordered_map<std::string, std::string_view> first_by_key;
  for (const std::string_view cell : cells) {
    const auto [first, is_new] = first_by_key.emplace(category_key(cell, table.dialect.match_rule()), cell);
    if (!is_new && category_key(first->second, stricter) != category_key(cell, stricter)) {
      throw Error(
          "{}: \"{}\" and \"{}\" could be one value or two; set the param {} to true to keep them apart, or "
          "to false to merge them",
          place, first->second, cell, param);
    }
  }
}

void check_merged(const Table& table, size_t column, Cells cells, const std::string& place) {
  const Dialect& dialect = table.dialect;
  // The rows without a label are gone by now, so a label such as None or - is a class.
  Cells gaps;
  if (!dialect.label || find_name(table.columns, *dialect.label) != column) {
    std::ranges::copy_if(cells, std::inserter(gaps, gaps.end()),
                         [&](std::string_view cell) { return is_missing_category(table, cell); });
    std::erase_if(cells, [&](std::string_view cell) { return gaps.contains(cell); });
  }
  if (!dialect.match_case) {
    check_distinct(table, cells, place, "match_case",
                   {CaseRule::kMatch, dialect.match_rule().match_spelling});
  }
  if (!dialect.match_spelling) {
    check_distinct(table, cells, place, "match_spelling", {dialect.match_rule().case_rule, true});
  }
  // One spelling alone is a category of its own, whatever it means.
  const auto presumed =
      std::ranges::find_if(gaps, [&](std::string_view cell) { return is_presumed_missing(table, cell); });
  if (gaps.size() > 1 && presumed != gaps.end()) {
    throw Error("{}: \"{}\" could be a category or, like other cells there, no value; {}", place, *presumed,
                missing_remedy(*presumed));
  }
}

}  // namespace

bool is_missing_category(const Table& table, std::string_view cell) {
  return is_missing(table, cell) && !contains(table.dialect.not_missing, cell);
}

bool is_presumed_missing(const Table& table, std::string_view cell) {
  // Programs write #N/A, <NA> and \N, and nobody names a class so.
  return !cell.empty() && cell.find_first_of("#<\\") != 0 && is_missing_category(table, cell) &&
         !contains(table.dialect.missing, cell);
}

std::string missing_remedy(std::string_view cell) {
  return fmt::format(
      "add {0} to the param not_missing to keep it, as in not_missing = [{0}], or to the param "
      "missing if it means no value",
      nlohmann::json(cell).dump());
}

std::string number_as_written(const std::string& text) {
  static const RE2 decimal(R"((-?\d+)[.,](\d+))");
  std::string whole;
  std::string fraction;
  // Three digits may be a group of thousands.
  if (!RE2::FullMatch(text, decimal, &whole, &fraction) || fraction.size() == 3) {
    return text;
  }
  return fraction.find_first_not_of('0') == std::string::npos ? whole : whole + "." + fraction;
}

std::string category_key(std::string_view cell, MatchRule rule) {
  return key_of_name(category_name(cell, rule), rule);
}

std::map<std::string, size_t> count_categories(const Table& table, size_t column, const Rows& rows) {
  const MatchRule rule = table.dialect.match_rule();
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
                                                    const std::vector<std::string>& names, MatchRule rule) {
  std::map<std::string, int64_t> by_key;
  const auto index_of = [&](const std::string& name) -> std::optional<int64_t> {
    // The keys take longer to make than a few rows do to predict.
    if (const auto same = rows.size() < names.size() ? std::ranges::find(names, name) : names.end();
        same != names.end()) {
      return same - names.begin();
    }
    for (int64_t index = by_key.empty() ? 0 : std::ssize(names); index < std::ssize(names); ++index) {
      by_key.emplace(key_of_name(names[index], rule), index);
    }
    const auto found = by_key.find(key_of_name(name, rule));
    return found == by_key.end() ? std::nullopt : std::optional(found->second);
  };
  std::unordered_map<std::string_view, std::optional<int64_t>> by_cell;
  std::vector<std::optional<int64_t>> indices;
  indices.reserve(rows.size());
  for (const int64_t row : rows) {
    const std::string& cell = table.rows[row].cells[column];
    const auto [entry, is_new] = by_cell.try_emplace(cell);
    if (is_new) {
      entry->second = index_of(is_missing_category(table, cell) ? "" : category_name(cell, rule));
    }
    indices.push_back(entry->second);
  }
  return indices;
}

void check_spellings(const Table& table, size_t column) {
  check_merged(table, column, distinct_cells(table, column),
               fmt::format("{}, column \"{}\"", table.file_name, table.columns[column]));
}

void check_test_spellings(const Table& test, const Table& training, const std::string& name) {
  const size_t column = test.column(name, "input test_file");
  check_spellings(test, column);
  // A full stop that only one of the files puts after a value, as the census income data does, changes
  // nothing.
  Cells cells;
  for (const Table* table : {&training, &test}) {
    for (const std::string_view cell : distinct_cells(*table, table->column(name, "input test_file"))) {
      cells.insert(is_missing(test, cell) ? cell : without_full_stops(cell));
    }
  }
  check_merged(test, column, std::move(cells),
               fmt::format("{} and {}, column \"{}\"", training.file_name, test.file_name, name));
}

}  // namespace mlbuild::trainer
