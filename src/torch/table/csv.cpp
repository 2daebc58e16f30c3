#include "table/csv.h"

#include <algorithm>

#include "table/text.h"

namespace mlbuild::trainer {
namespace {

class CsvScanner {
 public:
  CsvScanner(std::string_view text, char delimiter, bool multiline)
      : rest_(text), cell_ends_{delimiter, '\n', '\r'}, multiline_(multiline) {}

  bool done() const { return rest_.empty(); }

  /// Reads one record's cells, or returns false at a quote that is not closed.
  bool read_record(std::vector<std::string>& cells) {
    do {
      if (!read_cell(cells.emplace_back())) {
        return false;
      }
    } while (skip(cell_ends_.front()));
    skip('\r');
    skip('\n');
    return true;
  }

 private:
  bool skip(char character) {
    const bool found = rest_.starts_with(character);
    rest_.remove_prefix(found ? 1 : 0);
    return found;
  }

  std::string_view bare_cell() const { return rest_.substr(0, rest_.find_first_of(cell_ends_)); }

  bool read_cell(std::string& cell) {
    const std::string_view bare = bare_cell();
    if (!trim(bare).starts_with('"') ||
        (!multiline_ && std::ranges::count(rest_.substr(0, rest_.find_first_of("\r\n")), '"') < 2)) {
      cell = trim(bare);
      rest_.remove_prefix(bare.size());
      return true;
    }
    rest_.remove_prefix(rest_.find('"') + 1);
    for (size_t quote = rest_.find('"'); quote != std::string_view::npos; quote = rest_.find('"')) {
      cell += rest_.substr(0, quote);
      rest_.remove_prefix(quote + 1);
      if (!skip('"')) {
        return finish_quoted(cell);
      }
      cell += '"';
    }
    return false;
  }

  bool finish_quoted(std::string& cell) {
    const std::string_view after = bare_cell();
    rest_.remove_prefix(after.size());
    // Text after the quote, on a later line, means that a stray quote has swallowed rows.
    const bool swallowed_rows = !trim(after).empty() && cell.find_first_of("\r\n") != std::string::npos;
    cell += after;
    cell = std::string(trim(cell));
    return !swallowed_rows;
  }

  std::string_view rest_;
  std::string cell_ends_;
  bool multiline_;
};

}  // namespace

size_t Record::filled_cells() const {
  return std::ranges::count_if(cells, [](const std::string& cell) { return !cell.empty(); });
}

CsvRecords parse_csv(std::string_view text, char delimiter, size_t most_records, bool multiline) {
  CsvRecords parsed;
  CsvScanner scanner(text, delimiter, multiline);
  for (int64_t number = 1; !scanner.done() && parsed.records.size() < most_records; ++number) {
    Record record{number, {}};
    record.cells.reserve(parsed.records.empty() ? 0 : parsed.records.back().cells.size());
    if (!scanner.read_record(record.cells)) {
      parsed.unclosed = std::move(record);
      break;
    }
    (record.filled_cells() > 0 ? parsed.records : parsed.empty_records).push_back(std::move(record));
  }
  return parsed;
}

std::string csv_line(const std::vector<std::string>& cells) {
  std::string line;
  for (const std::string& cell : cells) {
    if (&cell != &cells.front()) {
      line += ',';
    }
    if (cell.find_first_of(",\"\r\n") == std::string::npos) {
      line += cell;
      continue;
    }
    line += '"';
    for (const char character : cell) {
      line.append(character == '"' ? 2 : 1, character);
    }
    line += '"';
  }
  return line + '\n';
}

}  // namespace mlbuild::trainer
