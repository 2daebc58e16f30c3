#include "table/labels.h"

#include <fmt/ranges.h>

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

bool looks_like_classes(const Table& table, size_t column) {
  if (infer_type(table, column) != ColumnType::kNumber) {
    return true;
  }
  std::set<double> distinct;
  size_t count = 0;
  for (const auto& value : read_numbers(table, column, ColumnType::kNumber)) {
    if (!value) {
      continue;
    }
    if (*value != std::trunc(*value)) {
      return false;
    }
    distinct.insert(*value);
    ++count;
  }
  return distinct.size() <= kMostNumberedClasses && 2 * distinct.size() <= count;
}

bool has_classes(const Table& table, size_t column, const std::optional<std::string>& task) {
  return task ? task != "regression" : looks_like_classes(table, column);
}

/// Whether the cell is made of signs alone, such as "+", "--" or "+/-", and has this one.
bool is_made_of_signs(std::string_view cell, char sign) {
  const std::string plain = plain_form(cell);
  return plain.find_first_not_of("+-/") == std::string::npos && plain.find(sign) != std::string::npos;
}

/// `is_class` tells which of the usual spellings of a missing value are classes. It is empty for regression.
void drop_rows(Table& table, size_t column, const std::function<bool(const std::string&)>& is_class) {
  std::map<std::string, size_t> doubtful;
  std::vector<int64_t> dropped;
  std::erase_if(table.rows, [&](const Record& row) {
    const std::string& cell = row.cells[column];
    if (!is_missing(table, cell)) {
      return false;
    }
    if (is_class && is_presumed_missing(table, cell)) {
      if (is_class(cell)) {
        return false;
      }
      ++doubtful[cell];
    } else if (is_class && !is_missing_category(table, cell)) {
      return false;
    }
    dropped.push_back(row.number);
    return true;
  });
  for (const auto& [cell, count] : doubtful) {
    warn(
        fmt::format("{0}: left out {1} {2} whose label is \"{3}\"; if that is a class, set the param "
                    "not_missing = [{4}], "
                    "and if not, missing = [{4}]",
                    table.file_name, count, count == 1 ? "row" : "rows", cell, nlohmann::json(cell).dump()));
  }
  if (table.rows.empty()) {
    throw Error("{}: the label column \"{}\" is empty", table.file_name, table.columns[column]);
  }
  if (!dropped.empty()) {
    log_line(fmt::format("{}: left out {} rows without a label, the first being row {}", table.file_name,
                         dropped.size(), dropped.front()));
  }
}

/// Beside "mild" and "severe", "none" is an answer and not the lack of one.
bool none_is_class(const Table& table, size_t column) {
  return infer_type(table, column) == ColumnType::kCategory &&
         std::ranges::find(table.dialect.missing, "none", fold) == table.dialect.missing.end();
}

/// Each class under its most common spelling: numbers in order of value, then text.
std::vector<std::string> find_classes(const Table& table, size_t column) {
  std::map<std::string, std::map<std::string, size_t>> spellings;
  for (const Record& row : table.rows) {
    ++spellings[category_key(row.cells[column], table.dialect.case_rule())][row.cells[column]];
  }
  std::vector<std::string> classes;
  for (const auto& [key, counts] : spellings) {
    const auto usual = std::ranges::max_element(counts, {}, [](const auto& item) { return item.second; });
    classes.push_back(parse_number(key, false) ? key : usual->first);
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
  const bool keeps_none = none_is_class(table, column);
  const bool keeps_minus = std::ranges::any_of(
      table.rows, [&](const Record& row) { return is_made_of_signs(row.cells[column], '+'); });
  drop_rows(table, column, [&](const std::string& cell) {
    return (keeps_none && fold(cell) == "none") || (keeps_minus && is_made_of_signs(cell, '-'));
  });
}

void drop_unlabelled(Table& table, size_t column, const Target& target) {
  if (target.is_regression()) {
    drop_rows(table, column, nullptr);
    return;
  }
  const bool keeps_none = none_is_class(table, column);
  drop_rows(table, column, [&](const std::string& cell) {
    const auto is_same = [&](const std::string& name) { return plain_form(name) == plain_form(cell); };
    return (keeps_none && fold(cell) == "none") || std::ranges::any_of(target.classes, is_same);
  });
}

Target describe_target(const Table& table, size_t column, const std::optional<std::string>& task) {
  Target target;
  target.name = table.columns[column];
  if (!has_classes(table, column, task)) {
    return target;
  }
  warn_of_merged_case(table, column);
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
  const CaseRule rule = table.dialect.case_rule();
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
  std::vector<int64_t> labels;
  for (const int64_t row : rows) {
    labels.push_back(indices[row]);
  }
  return class_labels(std::move(labels));
}

}  // namespace mlbuild::trainer
