#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/schema.h"
#include "step/files.h"
#include "step/params.h"
#include "table/csv.h"

namespace mlbuild::trainer {

/// How a file is written. What is not set is worked out from the file.
struct Dialect {
  std::optional<std::string> encoding;
  std::optional<char> delimiter;
  std::optional<int64_t> header_row;
  /// The names of the columns, for a file with no header or in place of those in `header_row`.
  std::vector<std::string> columns;
  std::optional<bool> decimal_comma;
  std::optional<bool> day_first;
  /// More spellings of a missing value.
  std::vector<std::string> missing;
  /// Usual spellings of a missing value that are categories or classes.
  std::vector<std::string> not_missing;
  /// The column that a row needs a value in to be trained on. Rows to predict have none.
  std::optional<std::string> label;
  // Where one of these is not set, a file that it would change is an error.
  std::optional<bool> match_case;
  std::optional<bool> match_spelling;
  std::optional<bool> skip_footer;
  std::optional<bool> skip_totals;
  std::optional<bool> multiline;
  std::optional<bool> skip_comments;
  std::optional<bool> skip_empty_rows;

  static Dialect from(const Params& params);
  MatchRule match_rule() const {
    return {match_case.value_or(false) ? CaseRule::kMatch : CaseRule::kIgnore,
            match_spelling.value_or(false)};
  }
};

/// A file's data rows. Each has one cell for each of `columns`.
struct Table {
  std::string file_name;
  Dialect dialect;
  std::vector<std::string> columns;
  std::vector<Record> rows;

  /// The column of that name. An absent one is an error that starts with `asked_by`.
  size_t column(std::string_view name, std::string_view asked_by) const;
  /// For example `trips.csv: row 7, column "fare"`.
  std::string place(size_t row, size_t column) const;
};

/// Reads delimited text as people save it, leaving out titles, empty rows, repeated headers, totals and
/// footnotes. A row that could also be a sample is an error. `expected_column` helps to tell the header from
/// a title.
Table read_table(const fs::path& path, const Dialect& dialect, std::string_view expected_column = {});
Table parse_table(std::string_view bytes, const std::string& name, const Dialect& dialect,
                  std::string_view expected_column);

}  // namespace mlbuild::trainer
