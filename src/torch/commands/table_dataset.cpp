#include <fmt/ranges.h>

#include "commands/commands.h"
#include "data/dataset.h"
#include "step/context.h"
#include "table/category.h"
#include "table/encoding.h"
#include "table/labels.h"

namespace mlbuild::trainer {
namespace {

Table read_labelled(const fs::path& path, const Params& params) {
  return read_table(path, Dialect::from(params), params.get<std::string>("label"));
}

std::vector<size_t> named_columns(const Table& table, const Params& params, const std::string& param) {
  std::vector<size_t> columns;
  for (const std::string& name : params.strings(param)) {
    columns.push_back(table.column(name, "param " + param));
  }
  return columns;
}

Samples encode(const Table& table, const Rows& rows, const Schema& schema) {
  const size_t label = table.column(schema.target.name, "param label");
  return {encode_rows(table, rows, schema.preprocessing), encode_labels(table, label, rows, schema.target)};
}

Samples encode_test_file(const fs::path& path, const Params& params, const Table& training,
                         const Schema& schema) {
  Table table = read_labelled(path, params);
  drop_unlabelled(table, table.column(schema.target.name, "param label"), schema.target);
  Samples samples = encode(table, all_rows(std::ssize(table.rows)), schema);
  if (!schema.target.is_regression()) {
    check_test_spellings(table, training, schema.target.name);
  }
  for (const Column& column : schema.preprocessing.columns) {
    if (column.type == ColumnType::kCategory) {
      check_test_spellings(table, training, column.name);
    }
  }
  return samples;
}

void log_schema(const Schema& schema) {
  std::vector<std::string> numeric;
  std::vector<std::string> categorical;
  for (const Column& column : schema.preprocessing.columns) {
    (column.type == ColumnType::kCategory ? categorical : numeric).push_back(column.name);
  }
  log_line(fmt::format("numeric columns: {}", fmt::join(numeric, ", ")));
  log_line(fmt::format("categorical columns: {}", fmt::join(categorical, ", ")));
  const Target& target = schema.target;
  log_line(target.is_regression()
               ? fmt::format("regression on \"{}\"", target.name)
               : fmt::format("classes of \"{}\": {}", target.name, fmt::join(target.classes, ", ")));
}

}  // namespace

void table_dataset(const Paths& paths, const Params& params) {
  Table table = read_labelled(paths.file, params);
  const size_t label = table.column(params.get<std::string>("label"), "param label");
  const auto task = params.find<std::string>("task");
  drop_unlabelled(table, label, task);
  EncodingOptions options{.excluded = named_columns(table, params, "drop"),
                          .categorical = named_columns(table, params, "categorical"),
                          .max_categories = params.get<size_t>("max_categories"),
                          .numeric = named_columns(table, params, "numeric"),
                          .column_order = params.find<std::string>("column_order").value_or("")};
  options.excluded.push_back(label);

  Schema schema;
  schema.target = describe_target(table, label, task);
  const double test_fraction = paths.test_file.empty() ? params.fraction("test_fraction") : 0;
  const Split split = stratified_split(class_indices(table, label, schema.target), test_fraction,
                                       params.get<int64_t>("seed"));
  if (schema.target.is_regression()) {
    fit_label_scaling(schema.target, table, label, split.kept);
  }
  schema.preprocessing = fit_encoding(table, split.kept, options);
  log_schema(schema);

  const Samples train = encode(table, split.kept, schema);
  const Samples test = paths.test_file.empty() ? encode(table, split.held_out, schema)
                                               : encode_test_file(paths.test_file, params, table, schema);
  write_schema(paths.out, schema);
  write_samples(paths.out, Part::kTrain, train);
  write_samples(paths.out, Part::kTest, test);
  log_line(fmt::format("{} training and {} test rows of {} inputs", train.count(), test.count(),
                       describe(schema.preprocessing.shape)));
}

}  // namespace mlbuild::trainer
