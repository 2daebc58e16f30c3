#include "table/encoding.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "step/context.h"
#include "table/category.h"
#include "table/column.h"
#include "table/text.h"

namespace mlbuild::trainer {
namespace {

/// With fewer rows than this, values that all differ may be chance.
constexpr size_t kFewestRowsOfIdentifiers = 20;

/// Returns why the column is of no use, if so.
std::optional<std::string> fit_numbers(Column& column, const Table& table, size_t index, const Rows& rows) {
  const Scaling scaling = measure(read_numbers(table, index, column.type), rows);
  if (!std::isfinite(scaling.deviation)) {
    throw Error("{}: column \"{}\" has numbers too large to scale", table.file_name, column.name);
  }
  column.mean = scaling.mean;
  column.scale = scaling.deviation > 0 ? scaling.deviation : 1;
  column.marks_missing = scaling.count < rows.size();
  if (scaling.count == 0) {
    return "it is empty";
  }
  if (scaling.deviation == 0 && !column.marks_missing) {
    return "it has one value";
  }
  return std::nullopt;
}

/// Returns why the column is of no use, if so.
std::optional<std::string> fit_categories(Column& column, const Table& table, size_t index, const Rows& rows,
                                          size_t most) {
  check_spellings(table, index);
  const std::map<std::string, size_t> counts = count_categories(table, index, rows);
  if (counts.size() == 1) {
    return counts.contains("") ? "it is empty" : "it has one value";
  }
  if (counts.size() == rows.size() && rows.size() >= kFewestRowsOfIdentifiers) {
    return "it is text that never repeats";
  }
  for (const auto& [key, count] : counts) {
    column.categories.push_back(key);
  }
  if (column.categories.size() > most) {
    log_line(fmt::format("column \"{}\": kept the {} most common of {} categories", column.name, most,
                         counts.size()));
    std::ranges::stable_sort(column.categories, std::greater<>(),
                             [&](const auto& key) { return counts.at(key); });
    column.categories.resize(most);
    std::ranges::sort(column.categories);
  }
  return std::nullopt;
}

/// The table's index for each of the model's columns.
std::vector<size_t> match_columns(const Table& table, const Preprocessing& preprocessing) {
  std::vector<std::string> used;
  std::ranges::transform(preprocessing.columns, std::back_inserter(used), &Column::name);
  std::vector<std::string> known = used;
  known.insert(known.end(), preprocessing.ignored_columns.begin(), preprocessing.ignored_columns.end());
  std::map<size_t, size_t> index_of_known;
  for (size_t index = 0; index < table.columns.size(); ++index) {
    const std::optional<size_t> found = find_name(known, table.columns[index]);
    if (!found) {
      throw Error("{}: column \"{}\" was not in the training data; the columns in use are {}",
                  table.file_name, table.columns[index], fmt::join(used, ", "));
    }
    if (!index_of_known.emplace(*found, index).second) {
      throw Error("{}: two columns are named \"{}\"", table.file_name, known[*found]);
    }
  }
  std::vector<size_t> indices;
  for (const std::string& name : used) {
    const auto found = index_of_known.find(indices.size());
    if (found == index_of_known.end()) {
      throw Error("a column of the training data is absent: {} has no column \"{}\"; its columns are {}",
                  table.file_name, name, fmt::join(table.columns, ", "));
    }
    indices.push_back(found->second);
  }
  return indices;
}

ColumnType choose_type(const Table& table, size_t index, const EncodingOptions& options) {
  const bool is_categorical = contains(options.categorical, index);
  const bool is_numeric = contains(options.numeric, index);
  if (is_categorical && is_numeric) {
    throw Error("the params categorical and numeric both list \"{}\"", table.columns[index]);
  }
  if (is_categorical || is_numeric) {
    return is_numeric ? ColumnType::kNumber : ColumnType::kCategory;
  }
  const ColumnType type = infer_type(table, index);
  check_inferred_type(table, index, type);
  return type;
}

/// One column's share of a row-major matrix of inputs.
struct Slots {
  float* first;
  int64_t stride;

  float& at(size_t row, int64_t offset) const { return first[row * stride + offset]; }
};

void encode_numbers(const Table& table, size_t index, const Rows& rows, const Column& column, Slots slots) {
  const auto values = read_numbers(table, index, column.type);
  for (size_t position = 0; position < rows.size(); ++position) {
    const std::optional<double>& value = values[rows[position]];
    if (value) {
      slots.at(position, 0) = static_cast<float>((*value - column.mean) / column.scale);
    } else if (column.marks_missing) {
      slots.at(position, 1) = 1;
    }
    if (!std::isfinite(slots.at(position, 0))) {
      throw Error("{}: {} is too far from the training values", table.place(rows[position], index), *value);
    }
  }
}

void encode_categories(const Table& table, size_t index, const Rows& rows, const Column& column,
                       MatchRule rule, Slots slots) {
  size_t unknown = 0;
  const auto categories = find_categories(table, index, rows, column.categories, rule);
  for (size_t position = 0; position < rows.size(); ++position) {
    if (const std::optional<int64_t>& category = categories[position]) {
      slots.at(position, *category) = 1;
    } else {
      ++unknown;
    }
  }
  if (unknown > 0) {
    log_line(fmt::format("column \"{}\": {} of {} rows have none of the model's categories", column.name,
                         unknown, rows.size()));
  }
}

}  // namespace

Scaling measure(const std::vector<std::optional<double>>& values, const Rows& rows) {
  // Welford's method gives exactly 0 for values that are all alike.
  Scaling scaling;
  double squares = 0;
  for (const int64_t row : rows) {
    if (const std::optional<double>& value = values[row]) {
      const double step = *value - scaling.mean;
      scaling.mean += step / static_cast<double>(++scaling.count);
      squares += step * (*value - scaling.mean);
    }
  }
  scaling.deviation = scaling.count == 0 ? 0 : std::sqrt(squares / static_cast<double>(scaling.count));
  return scaling;
}

Preprocessing fit_encoding(const Table& table, const Rows& training_rows, const EncodingOptions& options) {
  Preprocessing preprocessing;
  preprocessing.kind = Preprocessing::Kind::kTable;
  preprocessing.missing = table.dialect.missing;
  preprocessing.not_missing = table.dialect.not_missing;
  int64_t width = 0;
  for (size_t index = 0; index < table.columns.size(); ++index) {
    Column column;
    column.name = table.columns[index];
    if (contains(options.excluded, index)) {
      preprocessing.ignored_columns.push_back(column.name);
      continue;
    }
    column.type = choose_type(table, index, options);
    const auto flaw = column.type == ColumnType::kCategory
                          ? fit_categories(column, table, index, training_rows, options.max_categories)
                          : fit_numbers(column, table, index, training_rows);
    if (flaw) {
      log_line(fmt::format("column \"{}\" is ignored: in the training rows {}", column.name, *flaw));
      preprocessing.ignored_columns.push_back(column.name);
      continue;
    }
    width += column.width();
    preprocessing.columns.push_back(std::move(column));
  }
  if (width == 0) {
    throw Error("{}: no column is left to learn from; its columns are {}", table.file_name,
                fmt::join(table.columns, ", "));
  }
  // By name, so that moving a column in the file does not change the model.
  if (options.column_order != "file") {
    std::ranges::sort(preprocessing.columns, {}, [](const Column& column) { return name_key(column.name); });
  }
  preprocessing.column_order = options.column_order;
  std::ranges::sort(preprocessing.ignored_columns);
  preprocessing.shape = {width};
  preprocessing.match_rule = table.dialect.match_rule();
  return preprocessing;
}

Dialect prediction_dialect(const Params& params, const Preprocessing& preprocessing) {
  Dialect dialect = Dialect::from(params);
  dialect.missing = preprocessing.missing;
  dialect.not_missing = preprocessing.not_missing;
  return dialect;
}

Array encode_rows(const Table& table, const Rows& rows, const Preprocessing& preprocessing) {
  const std::vector<size_t> indices = match_columns(table, preprocessing);
  int64_t width = 0;
  for (const Column& column : preprocessing.columns) {
    width += column.width();
  }
  std::vector<float> inputs(rows.size() * width);
  int64_t offset = 0;
  for (size_t position = 0; position < indices.size() && !rows.empty(); ++position) {
    const Column& column = preprocessing.columns[position];
    const Slots slots{inputs.data() + offset, width};
    if (column.type == ColumnType::kCategory) {
      encode_categories(table, indices[position], rows, column, preprocessing.match_rule, slots);
    } else {
      encode_numbers(table, indices[position], rows, column, slots);
    }
    offset += column.width();
  }
  return Array::of(ElementType::kF32, {std::ssize(rows), width}, std::move(inputs));
}

}  // namespace mlbuild::trainer
