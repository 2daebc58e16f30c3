#include "table/csv.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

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

std::string csv_line(std::vector<std::string> cells) {
  for (std::string& cell : cells) {
    if (cell.find_first_of(",\"\r\n") != std::string::npos) {
      cell = (std::ostringstream() << std::quoted(cell, '"', '"')).str();
    }
  }
  return fmt::format("{}\n", fmt::join(cells, ","));
}

}  // namespace mlbuild::trainer
