#include "table/labels.h"

#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "data/dataset.h"
#include "step/context.h"
#include "table/category.h"
#include "table/cell.h"
#include "table/column.h"
#include "table/encoding.h"
#include "table/text.h"

namespace mlbuild::trainer {
namespace {

constexpr size_t kMostNumberedClasses = 20;

/// A label such as 3.10 in a column that also has 3.9. Amounts have the same number of decimals, or no last
/// zero.
const std::string* find_version(const Table& table, size_t column) {
  static const RE2 last_zero(R"(\d+\.[1-9]0)");
  static const RE2 one_decimal(R"(\d+\.\d)");
  const auto find = [&](const RE2& pattern) {
    return std::ranges::find_if(
        table.rows, [&](const Record& row) { return RE2::FullMatch(row.cells[column], pattern); });
  };
  const auto version = find(last_zero);
  return version != table.rows.end() && find(one_decimal) != table.rows.end() ? &version->cells[column]
                                                                              : nullptr;
}

[[noreturn]] void ask_for_task(const Table& table, size_t column, const std::string& labels) {
  throw Error(
      "{}, column \"{}\": {} could be classes or amounts; set the param task to \"classification\" or "
      "\"regression\"",
      table.file_name, table.columns[column], labels);
}

bool has_classes(const Table& table, size_t column, const std::optional<std::string>& task) {
  if (task) {
    return task != "regression";
  }
  if (infer_type(table, column) != ColumnType::kNumber) {
    return true;
  }
  std::set<double> distinct;
  size_t count = 0;
  for (const auto& value : read_numbers(table, column, ColumnType::kNumber)) {
    if (value) {
      distinct.insert(*value);
      ++count;
    }
  }
  if (2 * distinct.size() > count) {
    return false;
  }
  const bool are_few = distinct.size() <= kMostNumberedClasses;
  if (std::ranges::any_of(distinct, [](double value) { return value != std::trunc(value); })) {
    if (const std::string* version = are_few ? find_version(table, column) : nullptr) {
      ask_for_task(table, column, fmt::format("labels such as \"{}\"", *version));
    }
    return false;
  }
  if (are_few) {
    return true;
  }
  const double first = *distinct.begin();
  const double last = *distinct.rbegin();
  const bool are_indices =
      (first == 0 || first == 1) && last - first + 1 == static_cast<double>(distinct.size());
  const auto has_code = [&](const Record& row) { return looks_like_code(row.cells[column]); };
  if (are_indices || std::ranges::any_of(table.rows, has_code)) {
    ask_for_task(table, column, fmt::format("the {} labels from {} to {}", distinct.size(), first, last));
  }
  return false;
}

/// Whether the cell is made of signs alone, such as "+", "--" or "+/-", and has this one.
bool is_made_of_signs(std::string_view cell, char sign) {
  const std::string plain = plain_form(cell);
  return plain.find_first_not_of("+-/") == std::string::npos && plain.find(sign) != std::string::npos;
}

/// `is_class` tells which of the usual spellings of a missing value are classes. It is empty for regression.
void drop_rows(Table& table, size_t column, const std::function<bool(const std::string&)>& is_class) {
  const ColumnType type = is_class ? infer_type(table, column) : ColumnType::kNumber;
  // Beside "mild" and "severe", "none" is an answer and not the lack of one.
  const bool keeps_none =
      type == ColumnType::kCategory &&
      std::ranges::find(table.dialect.missing, "none", fold) == table.dialect.missing.end();
  std::vector<int64_t> dropped;
  std::erase_if(table.rows, [&](const Record& row) {
    const std::string& cell = row.cells[column];
    if (is_class ? !is_missing_category(table, cell) : !is_missing(table, cell)) {
      return false;
    }
    if (is_class && is_presumed_missing(table, cell)) {
      if ((keeps_none && fold(cell) == "none") || is_class(cell)) {
        return false;
      }
      // Among numbers, NA is no value.
      if (type != ColumnType::kNumber) {
        throw Error("{}: row {}, column \"{}\": \"{}\" could be a class or no label; {}", table.file_name,
                    row.number, table.columns[column], cell, missing_remedy(cell));
      }
    }
    dropped.push_back(row.number);
    return true;
  });
  if (table.rows.empty()) {
    throw Error("{}: the label column \"{}\" is empty", table.file_name, table.columns[column]);
  }
  if (!dropped.empty()) {
    log_line(fmt::format("{}: left out {} rows without a label, the first being row {}", table.file_name,
                         dropped.size(), dropped.front()));
  }
}

/// Each class under its most common spelling: numbers in order of value, then text.
std::vector<std::string> find_classes(const Table& table, size_t column) {
  std::map<std::string, std::map<std::string, size_t>> spellings;
  for (const Record& row : table.rows) {
    ++spellings[category_key(row.cells[column], table.dialect.match_rule())][row.cells[column]];
  }
  std::vector<std::string> classes;
  for (const auto& [key, counts] : spellings) {
    const auto usual = std::ranges::max_element(counts, {}, [](const auto& item) { return item.second; });
    classes.push_back(parse_number(key, false) ? number_as_written(plain_form(usual->first)) : usual->first);
  }
  std::ranges::stable_sort(classes, {},
                           [](const auto& name) { return parse_number(name, false).value_or(HUGE_VAL); });
  return classes;
}

}  // namespace

void drop_unlabelled(Table& table, size_t column, const std::optional<std::string>& task) {
  const auto has_label = [&](const Record& row) { return !is_missing(table, row.cells[column]); };
  if (std::ranges::all_of(table.rows, has_label)) {
    return;
  }
  if (!has_classes(table, column, task)) {
    drop_rows(table, column, nullptr);
    return;
  }
  const bool keeps_minus = std::ranges::any_of(
      table.rows, [&](const Record& row) { return is_made_of_signs(row.cells[column], '+'); });
  drop_rows(table, column,
            [&](const std::string& cell) { return keeps_minus && is_made_of_signs(cell, '-'); });
}

void drop_unlabelled(Table& table, size_t column, const Target& target) {
  if (target.is_regression()) {
    drop_rows(table, column, nullptr);
    return;
  }
  drop_rows(table, column, [&](const std::string& cell) {
    const auto is_same = [&](const std::string& name) { return plain_form(name) == plain_form(cell); };
    return std::ranges::any_of(target.classes, is_same);
  });
}

Target describe_target(const Table& table, size_t column, const std::optional<std::string>& task) {
  Target target;
  target.name = table.columns[column];
  if (!has_classes(table, column, task)) {
    return target;
  }
  check_spellings(table, column);
  target.classes = find_classes(table, column);
  if (target.classes.size() < 2) {
    throw Error("{}: every row has the label \"{}\", so there is nothing to learn", table.file_name,
                target.classes.front());
  }
  if (!task && target.classes.size() > kMostNumberedClasses &&
      2 * target.classes.size() > table.rows.size()) {
    throw Error(
        "{}: the label has {} different values in {} rows, such as \"{}\"; write numbers without units, or "
        "set task = \"classification\" if they are classes",
        table.place(0, column), target.classes.size(), table.rows.size(), table.rows[0].cells[column]);
  }
  return target;
}

std::vector<int64_t> class_indices(const Table& table, size_t column, const Target& target) {
  std::vector<int64_t> indices(table.rows.size());
  if (target.is_regression()) {
    return indices;
  }
  const MatchRule rule = table.dialect.match_rule();
  std::map<std::string, int64_t> by_key;
  for (const std::string& name : target.classes) {
    by_key.emplace(category_key(name, rule), std::ssize(by_key));
  }
  for (size_t row = 0; row < table.rows.size(); ++row) {
    const std::string& cell = table.rows[row].cells[column];
    const auto found = by_key.find(category_key(cell, rule));
    if (found == by_key.end()) {
      throw Error("{}: the class \"{}\" is not in the training file, which has {}", table.place(row, column),
                  cell, fmt::join(target.classes, ", "));
    }
    indices[row] = found->second;
  }
  return indices;
}

void fit_label_scaling(Target& target, const Table& table, size_t column, const Rows& rows) {
  const Scaling scaling = measure(read_numbers(table, column, ColumnType::kNumber), rows);
  if (scaling.deviation == 0 || !std::isfinite(scaling.deviation)) {
    throw Error("{}: the label \"{}\" cannot be scaled: its standard deviation in the training rows is {}",
                table.file_name, target.name, scaling.deviation);
  }
  target.mean = scaling.mean;
  target.scale = scaling.deviation;
}

Array encode_labels(const Table& table, size_t column, const Rows& rows, const Target& target) {
  if (target.is_regression()) {
    const auto values = read_numbers(table, column, ColumnType::kNumber);
    std::vector<float> labels;
    for (const int64_t row : rows) {
      if (!values[row]) {
        throw Error("{}: \"{}\" is not a number", table.place(row, column), table.rows[row].cells[column]);
      }
      labels.push_back(static_cast<float>((*values[row] - target.mean) / target.scale));
    }
    return Array::of(ElementType::kF32, {std::ssize(rows)}, std::move(labels));
  }
  const std::vector<int64_t> indices = class_indices(table, column, target);
  std::vector<int64_t> labels(rows.size());
  std::ranges::transform(rows, labels.begin(), [&](int64_t row) { return indices[row]; });
  return class_labels(std::move(labels));
}

}  // namespace mlbuild::trainer
