#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include "data/array.h"

namespace mlbuild::trainer {

enum class ColumnType { kNumber, kDate, kCategory };

/// Whether texts that differ by case are one category.
enum class CaseRule {
  kIgnore,
  /// Other letters, and their accents, are compared as they are. Schemas without `match_case` mean this.
  kIgnoreInLatin1,
  kMatch,
};

/// Which texts are one category.
struct MatchRule {
  CaseRule case_rule = CaseRule::kIgnoreInLatin1;
  /// Whether a final full stop, and the zeros that end a fraction, make another category.
  bool match_spelling = false;
};

/// How one column of a table becomes inputs of a network.
struct Column {
  std::string name;
  ColumnType type = ColumnType::kNumber;
  /// A number, or a date in days since 1970, becomes (value - mean) / scale, and 0 when it is missing.
  double mean = 0;
  double scale = 1;
  /// Whether a second input is 1 where the number is missing.
  bool marks_missing = false;
  /// One input for each; "" stands for a missing value. Any other value leaves them all 0.
  std::vector<std::string> categories;

  int64_t width() const;
  bool operator==(const Column&) const = default;
};

/// How a raw sample, an image or a table's row, becomes a network's input.
struct Preprocessing {
  enum class Kind { kImage, kTable };

  Kind kind = Kind::kImage;
  /// Channels, height and width; or the number of inputs that the columns make.
  Shape shape;
  std::vector<Column> columns;
  /// Columns that a table may have and the network does not see.
  std::vector<std::string> ignored_columns;
  /// The user's own spellings of a missing value.
  std::vector<std::string> missing;
  /// Usual spellings of a missing value that are categories here.
  std::vector<std::string> not_missing;
  MatchRule match_rule;
  /// "name" or "file", if the user has chosen the order of `columns`.
  std::string column_order;
};

/// What a network predicts: one of `classes` or, with none, a number.
struct Target {
  /// A table's label column.
  std::string name;
  std::vector<std::string> classes;
  /// A number is learnt as (value - mean) / scale.
  double mean = 0;
  double scale = 1;

  bool is_regression() const { return classes.empty(); }
  int64_t outputs() const { return is_regression() ? 1 : std::ssize(classes); }
  bool operator==(const Target&) const = default;
};

/// What samples mean. Prepared data has one, and passes it on to the models trained on it.
struct Schema {
  Preprocessing preprocessing;
  Target target;
  /// The frozen network that turns preprocessed images into features, if any.
  std::string backbone;
};

/// The keys that dataset.json and model.json share, the format version among them.
nlohmann::json schema_to_json(const Schema& schema);
Schema schema_from_json(const nlohmann::json& document);

/// For example "1x28x28".
std::string describe(const Shape& shape);

}  // namespace mlbuild::trainer
