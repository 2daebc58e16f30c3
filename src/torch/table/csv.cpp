#include "table/csv.h"

#include <algorithm>

#include "formats/csv.h"

namespace mlbuild::trainer {

size_t Record::filled_cells() const {
  return std::ranges::count_if(cells, [](const std::string& cell) { return !cell.empty(); });
}

CsvRecords parse_csv(std::string_view text, char delimiter, size_t most_records, bool multiline) {
  CsvRecords parsed;
  formats::CsvReader reader(text, delimiter, multiline);
  while (!reader.unread().empty() && parsed.records.size() < most_records) {
    Record record{reader.row() + 1, {}};
    record.cells.reserve(parsed.records.empty() ? 0 : parsed.records.back().cells.size());
    if (!reader.read_row(record.cells)) {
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
