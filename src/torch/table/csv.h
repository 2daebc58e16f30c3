#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mlbuild::trainer {

struct Record {
  /// The row as a spreadsheet numbers it: from 1, empty rows included.
  int64_t number = 0;
  /// Unquoted and trimmed.
  std::vector<std::string> cells;

  size_t filled_cells() const;
};

struct CsvRecords {
  /// The records with something in them.
  std::vector<Record> records;
  std::vector<Record> empty_records;
  /// The record at which parsing stopped, up to the cell whose quote is not closed.
  std::optional<Record> unclosed;
};

/// Reads the text as formats::CsvReader does.
CsvRecords parse_csv(std::string_view text, char delimiter, size_t most_records, bool multiline);

/// One comma-separated line, quoted where it has to be, with its line end.
std::string csv_line(std::vector<std::string> cells);

}  // namespace mlbuild::trainer
