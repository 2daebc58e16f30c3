#include "table/column.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "table/cell.h"
#include "table/text.h"

namespace mlbuild::trainer {
namespace {

/// A cell under both conventions: a decimal point or comma, or the month or the day first.
struct Readings {
  std::optional<double> usual;
  std::optional<double> other;

  Readings(std::string_view cell, ColumnType type) {
    const auto parse = type == ColumnType::kDate ? parse_date : parse_number;
    usual = parse(cell, false);
    other = parse(cell, true);
  }

  bool any() const { return usual || other; }
  bool differ() const { return usual && other && *usual != *other; }
};

/// How many cells can be read under only the one convention, and under only the other.
struct Evidence {
  size_t usual = 0;
  size_t other = 0;

  void add(const Readings& readings) {
    usual += readings.usual && !readings.other ? 1 : 0;
    other += readings.other && !readings.usual ? 1 : 0;
  }
};

/// Whether the column follows the other convention.
bool choose_convention(const Table& table, size_t column, ColumnType type,
                       const std::vector<Readings>& cells) {
  const bool is_date = type == ColumnType::kDate;
  if (const auto declared = is_date ? table.dialect.day_first : table.dialect.decimal_comma) {
    return *declared;
  }
  Evidence evidence;
  for (const Readings& readings : cells) {
    evidence.add(readings);
  }
  const auto open = std::ranges::find_if(cells, &Readings::differ);
  if (evidence.usual + evidence.other > 0 || open == cells.end()) {
    return evidence.other > evidence.usual;
  }
  // The column leaves it open, but the rest of the file may show it.
  for (const Record& row : table.rows) {
    for (const std::string& cell : row.cells) {
      evidence.add(Readings(cell, type));
    }
  }
  if ((evidence.usual > 0) != (evidence.other > 0)) {
    return evidence.other > 0;
  }
  const size_t row = open - cells.begin();
  const std::string& cell = table.rows[row].cells[column];
  if (is_date) {
    throw Error(
        "{}: in \"{}\", the day or the month could be first; set the param date_order to \"day_first\" or "
        "\"month_first\"",
        table.place(row, column), cell);
  }
  // Programs that group thousands with points separate cells with semicolons, or else with tabs or bars.
  // There, a whole number among the others shows that three decimals are not just the column's format.
  const auto is_whole = [](const Readings& readings) { return readings.any() && !readings.differ(); };
  const bool may_group =
      table.dialect.delimiter == ';' ||
      (table.dialect.delimiter != ',' && table.dialect.label && std::ranges::any_of(cells, is_whole));
  if (cell.find(',') == std::string::npos && !may_group) {
    return false;
  }
  throw Error("{}: \"{}\" could be {} or {}; set the param decimal to \".\" or \",\"",
              table.place(row, column), cell, *open->usual, *open->other);
}

[[noreturn]] void reject_cell(const Table& table, size_t row, size_t column, ColumnType type, bool readable) {
  const std::string& cell = table.rows[row].cells[column];
  const bool is_date = type == ColumnType::kDate;
  if (readable) {
    throw Error("{}: \"{}\" has another {} than the rest of the column", table.place(row, column), cell,
                is_date ? "order of day and month" : "decimal mark");
  }
  if (table.dialect.label && find_name(table.columns, *table.dialect.label) == column) {
    throw Error(
        "{}: \"{}\" is not a number, as the other labels are; correct it, list it in the param missing, or "
        "set the param task to \"classification\" if the labels are classes",
        table.place(row, column), cell);
  }
  throw Error(
      "{}: \"{}\" is not a {}, as the column's other values are; correct it or, in table_dataset, list it "
      "in the param missing, or the column in categorical or drop",
      table.place(row, column), cell, is_date ? "date" : "number");
}

void check_not_codes(const Table& table, size_t column) {
  for (size_t row = 0; row < table.rows.size(); ++row) {
    const std::string& cell = table.rows[row].cells[column];
    if (looks_like_code(cell) && !is_missing(table, cell)) {
      throw Error(
          "{}: \"{}\" could be a code or a number; list the column in the param categorical, numeric or drop",
          table.place(row, column), cell);
    }
  }
}

/// What follows the number in a cell such as "12 kg": nothing for a bare number or a date, none for other
/// text.
std::optional<std::string> unit_of(const std::string& cell) {
  static const RE2 measurement(R"([-+]?\d[\d.,]*(\D+))");
  static const RE2 short_year(R"(\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d)");
  std::string unit;
  const bool is_quantity = parse_any_number(cell) || parse_date(cell, false) || parse_date(cell, true) ||
                           RE2::FullMatch(cell, short_year) || RE2::FullMatch(cell, measurement, &unit);
  return is_quantity ? std::optional(unit) : std::nullopt;
}

void check_not_quantities(const Table& table, size_t column) {
  // Grades and terms, such as "36 months", are few and repeat.
  constexpr size_t kMostGrades = 20;
  constexpr size_t kFewestQuantities = 5;
  std::unordered_set<std::string_view> values;
  std::map<std::string, std::vector<size_t>> rows_by_unit;
  for (size_t row = 0; row < table.rows.size(); ++row) {
    const std::string& cell = table.rows[row].cells[column];
    if (!is_missing(table, cell) && values.insert(cell).second && !parse_month(cell)) {
      if (const auto unit = unit_of(cell)) {
        rows_by_unit[*unit].push_back(row);
      }
    }
  }
  for (const auto& [unit, rows] : rows_by_unit) {
    const size_t count = rows.size();
    const bool are_many =
        count > kMostGrades || (count >= kFewestQuantities && 2 * count > table.rows.size());
    if (are_many && 2 * count > values.size()) {
      throw Error(
          "{}: values such as \"{}\" could be quantities or categories; list the column in the param "
          "categorical or drop, or else write numbers without units and years in full, and list words for no "
          "value in the param missing",
          table.place(rows.front(), column), table.rows[rows.front()].cells[column]);
    }
  }
}

}  // namespace

bool is_missing(const Table& table, std::string_view cell) {
  return spells_missing(cell) || contains(table.dialect.missing, cell);
}

ColumnType infer_type(const Table& table, size_t column) {
  size_t values = 0;
  size_t numbers = 0;
  size_t dates = 0;
  size_t months = 0;
  for (const Record& row : table.rows) {
    const std::string& cell = row.cells[column];
    if (is_missing(table, cell)) {
      continue;
    }
    ++values;
    if (parse_any_number(cell)) {
      ++numbers;
    } else if (parse_date(cell, false) || parse_date(cell, true)) {
      ++(parse_month(cell) ? months : dates);
    }
  }
  if (2 * numbers > values) {
    return ColumnType::kNumber;
  }
  // Seasons and codes look like months until one, such as 2012-13, does not.
  const bool all_are_dates = values > 0 && dates + months == values;
  return all_are_dates || 2 * dates > values ? ColumnType::kDate : ColumnType::kCategory;
}

void check_inferred_type(const Table& table, size_t column, ColumnType type) {
  if (type == ColumnType::kNumber) {
    check_not_codes(table, column);
  } else if (type == ColumnType::kCategory) {
    check_not_quantities(table, column);
  }
}

std::vector<std::optional<double>> read_numbers(const Table& table, size_t column, ColumnType type) {
  std::vector<Readings> cells;
  cells.reserve(table.rows.size());
  for (const Record& row : table.rows) {
    const std::string_view cell = row.cells[column];
    cells.emplace_back(is_missing(table, cell) ? "" : cell, type);
  }
  const bool follows_other = choose_convention(table, column, type, cells);

  std::vector<std::optional<double>> values;
  values.reserve(cells.size());
  for (size_t row = 0; row < cells.size(); ++row) {
    values.push_back(follows_other ? cells[row].other : cells[row].usual);
    if (!values.back() && !is_missing(table, table.rows[row].cells[column])) {
      reject_cell(table, row, column, type, cells[row].any());
    }
  }
  return values;
}

}  // namespace mlbuild::trainer
