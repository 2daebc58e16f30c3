#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace mlbuild::formats {

/// The size in bytes of the space that starts `text`, which may be a no-break or zero-width one; or 0.
size_t leading_space(std::string_view text);

/// Without such spaces at either end.
std::string_view trim(std::string_view text);

/// Reads RFC 4180, and also any kind of line end, spaces around quotes, and quotes inside a bare cell.
class CsvReader {
 public:
  /// Without `multiline`, a quote that is not closed on its line is part of its cell.
  CsvReader(std::string_view text, char delimiter, bool multiline = true)
      : rest_(text), delimiter_(delimiter), multiline_(multiline) {}

  /// Appends the next row's cells, unquoted and trimmed. Returns false at a quote that is not closed.
  bool read_row(std::vector<std::string>& cells);

  std::string_view unread() const { return rest_; }

  /// The number of the last row read, from 1, and whether that row had a line end.
  int64_t row() const { return row_; }
  bool had_line_end() const { return had_line_end_; }

 private:
  bool skip(char character);
  std::string_view bare_cell() const;
  bool read_cell(std::string& cell);
  bool finish_quoted(std::string& cell);

  std::string_view rest_;
  char delimiter_;
  bool multiline_;
  int64_t row_ = 0;
  bool had_line_end_ = false;
};

}  // namespace mlbuild::formats
