#include "table/table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <tuple>

#include "data/input_file.h"
#include "formats/charset.h"
#include "step/context.h"
#include "table/cell.h"
#include "table/rows.h"
#include "table/text.h"

namespace mlbuild::trainer {
namespace {

/// The delimiter and the header are chosen from this many rows.
constexpr size_t kSampleRows = 200;

constexpr std::string_view kExcelHint = "sep=";

/// The number of the line on which `text` ends.
int64_t last_line(std::string_view text) {
  return 1 + std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
}

/// A text file's bytes as UTF-8, without a byte-order mark. `encoding` is one of iconv's names. Without it
/// the bytes must be UTF-8, or UTF-16 with a byte-order mark.
std::string decode_text(std::string_view bytes, const std::optional<std::string>& encoding,
                        const std::string& file_name) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0") ||
      bytes.starts_with("PAR1\x15")) {
    throw Error("{} is a workbook, an archive or a Parquet file, not text; save the table as CSV", file_name);
  }
  // iconv would take an empty name for the locale's encoding.
  if (encoding == "") {
    throw Error("param encoding is empty");
  }
  const std::string name = encoding.value_or(formats::has_utf16_mark(bytes) ? "UTF-16" : "UTF-8");
  std::optional<formats::Utf8Text> converted = formats::to_utf8(bytes, name);
  if (!converted) {
    throw Error(
        R"(the encoding "{}" is unknown; use a name of iconv's, such as utf-8, latin1, cp1251 or gbk)", name);
  }
  std::string text = std::move(converted->text);
  if (!converted->is_whole) {
    throw Error(
        "{}: line {} is not in {}; save the file as UTF-8, or set the param encoding to the one that it has, "
        "such as \"cp1252\" (Western Windows), \"cp1251\" (Cyrillic) or \"shift_jis\"",
        file_name, last_line(text), name);
  }
  if (const size_t zero = text.find('\0'); zero != std::string::npos) {
    throw Error(
        "{}: line {} has a NUL byte, so the file is damaged, is not text, or needs the param encoding, such "
        "as \"utf-16le\"; or save the table as CSV in UTF-8",
        file_name, last_line(std::string_view(text).substr(0, zero)));
  }
  if (text.starts_with(formats::kUtf8Mark)) {
    text.erase(0, formats::kUtf8Mark.size());
  }
  // DOS programs end a file with Ctrl-Z.
  if (text.ends_with('\x1A')) {
    text.pop_back();
  }
  return text;
}

bool has_cell(const Record& record, std::string_view name) {
  return !name.empty() && find_name(record.cells, name);
}

bool has_excel_hint(std::string_view text) {
  return text.starts_with(kExcelHint) && text.find_first_of("\r\n") == kExcelHint.size() + 1;
}

/// The delimiter that shows the expected columns, and then the one that splits most rows alike.
char detect_delimiter(std::string_view text, const Dialect& dialect, std::string_view expected_column) {
  if (has_excel_hint(text)) {
    return text[kExcelHint.size()];
  }
  char best = ',';
  std::pair<bool, int> best_score{false, 0};
  for (const char delimiter : {'\t', ';', ',', '|'}) {
    std::map<size_t, int> rows_by_width;
    std::pair<bool, int> score{false, 0};
    for (const Record& record :
         parse_csv(text, delimiter, kSampleRows, dialect.multiline.value_or(true)).records) {
      if (record.cells.size() > 1) {
        score.first =
            score.first || (dialect.columns.empty() ? has_cell(record, expected_column)
                                                    : record.cells.size() == dialect.columns.size());
        score.second = std::max(score.second, ++rows_by_width[record.cells.size()]);
      }
    }
    if (score > best_score) {
      std::tie(best, best_score) = std::pair{delimiter, score};
    }
  }
  return best;
}

/// The first row that fills most of the table's width; of those, one with the expected column.
size_t find_header(const std::vector<Record>& records, const Table& table, std::string_view expected_column) {
  if (const auto wanted = table.dialect.header_row) {
    const auto found = std::ranges::find(records, *wanted, &Record::number);
    if (found == records.end()) {
      throw Error("{}: param header_row is {}, but that row is empty", table.file_name, *wanted);
    }
    return found - records.begin();
  }
  const std::span sample(records.data(), std::min(records.size(), kSampleRows));
  std::vector<size_t> widths;
  std::ranges::transform(sample, std::back_inserter(widths), &Record::filled_cells);
  std::ranges::sort(widths);
  const size_t usual_width = widths[widths.size() / 2];

  const auto is_wide = [&](const Record& record) { return 2 * record.filled_cells() > usual_width; };
  auto found = std::ranges::find_if(
      sample, [&](const Record& record) { return is_wide(record) && has_cell(record, expected_column); });
  if (found == sample.end()) {
    found = std::ranges::find_if(sample, is_wide);
  }
  return found - sample.begin();
}

bool is_number_or_date(const std::string& cell) {
  return parse_any_number(cell) || parse_date(cell, false) || parse_date(cell, true);
}

/// Throws if the first of `records`, which was taken for the header, could be data. Numbers alone do not show
/// that, if the expected name is among them: pandas names columns 0, 1, 2.
void check_is_header(std::span<const Record> records, const Table& table, std::string_view expected_column) {
  records = records.first(std::min(records.size(), kSampleRows));
  const Record& header = records.front();
  size_t values = 0;
  bool has_word_over_number = false;
  for (size_t column = 0; column < header.cells.size(); ++column) {
    const std::string& cell = header.cells[column];
    values += !cell.empty() && (is_number_or_date(cell) || recurs(header, column, records)) ? 1 : 0;
    const std::vector<std::string>& below = records.back().cells;
    has_word_over_number |= !spells_missing(cell) && !is_number_or_date(cell) && column < below.size() &&
                            is_number_or_date(below[column]);
  }
  if (2 * values < header.filled_cells()) {
    return;
  }
  const std::optional<size_t> expected = find_name(header.cells, expected_column);
  if (!expected) {
    throw Error(
        "{} seems to have no header: row {} has no column \"{}\", and reads {}; list the names of its {} "
        "columns in the param columns",
        table.file_name, header.number, expected_column, fmt::join(header.cells, ", "), header.cells.size());
  }
  if (!has_word_over_number && recurs(header, *expected, records)) {
    throw Error(
        "{0}: row {1} could be the header or a sample; set the param header_row = {1} or, if the file has no "
        "header, list the names in the param columns",
        table.file_name, header.number);
  }
}

/// Throws if a row above the header is no title: it is as full, and has numbers where the first sample does.
void check_titles(std::span<const Record> records, size_t header, const Table& table) {
  if (header + 1 == records.size() || std::ranges::none_of(records[header + 1].cells, is_number_or_date)) {
    return;
  }
  for (const Record& title : records.first(header)) {
    if (title.filled_cells() >= records[header].filled_cells() &&
        std::ranges::equal(title.cells, records[header + 1].cells, {}, is_number_or_date,
                           is_number_or_date)) {
      throw Error(
          "{0}: row {1} looks like a sample, but the header is below it, in row {2}; move the header up, or "
          "set the param header_row = {2} to leave out the rows above it",
          table.file_name, title.number, records[header].number);
    }
  }
}

/// For messages.
std::string source_of_names(const Record& header, const Table& table) {
  return table.dialect.columns.empty() ? fmt::format("the header in row {}", header.number)
                                       : "the param columns";
}

/// The positions of the header's named cells.
std::vector<size_t> take_names(const Record& header, Table& table) {
  std::vector<size_t> positions;
  std::map<std::string, size_t> position_by_key;
  for (size_t position = 0; position < header.cells.size(); ++position) {
    const std::string& name = header.cells[position];
    if (name.empty()) {
      continue;
    }
    if (const auto [twin, is_new] = position_by_key.emplace(name_key(name), position); !is_new) {
      throw Error(
          "{}: row {}: columns {} and {} are both named \"{}\"; rename one, or set header_row if this is "
          "not the header",
          table.file_name, header.number, twin->second + 1, position + 1, name);
    }
    table.columns.push_back(name);
    positions.push_back(position);
  }
  return positions;
}

void check_width(const Record& record, const Record& header, size_t last_named, const Table& table) {
  if (record.cells.size() <= last_named) {
    throw Error("{}: row {} has {} cells, but {} has {}; it ends before column \"{}\"", table.file_name,
                record.number, record.cells.size(), source_of_names(header, table), last_named + 1,
                header.cells[record.cells.size()]);
  }
  // The first column may be nameless: pandas and R write row numbers there.
  for (size_t position = 1; position < record.cells.size(); ++position) {
    const bool is_named = position < header.cells.size() && !header.cells[position].empty();
    if (!is_named && !record.cells[position].empty()) {
      throw Error(
          "{}: row {}, column {}: \"{}\" has no name above it in {}; name the column, or quote the "
          "cell before it if that holds a \"{}\"",
          table.file_name, record.number, position + 1, record.cells[position],
          source_of_names(header, table), *table.dialect.delimiter);
    }
  }
}

/// Throws unless the first column, which has no name and is left out, numbers or names the rows.
void check_is_index(std::span<const Record> records, const Record& header, const Table& table) {
  std::set<std::string_view> names;
  size_t steps = 0;
  std::optional<double> previous;
  for (const Record& record : records) {
    const std::string& cell = record.cells.front();
    const std::optional<double> number = parse_any_number(cell);
    // The numbers start again in files that were joined.
    steps += cell.empty() || (number && previous && *number == *previous + 1) ? 1 : 0;
    previous = number;
    if (!number || *number == std::trunc(*number)) {
      names.insert(cell);
    }
  }
  if (2 * names.size() <= records.size() && 2 * steps < records.size()) {
    throw Error(
        "{0}: column 1 has no name in row {1}, and does not hold row numbers; name it there, or set the "
        "param header_row = {1} and list all the names in the param columns",
        table.file_name, header.number);
  }
}

void take_rows(CsvRecords parsed, const Record& header, Table& table) {
  const std::vector<size_t> positions = take_names(header, table);
  std::vector<Record>& records = parsed.records;
  drop_non_samples(records, header, table);
  add_empty_samples(records, parsed.empty_records, header, table);
  if (positions.front() > 0 && table.dialect.label) {
    check_is_index(records, header, table);
  }
  for (Record& record : records) {
    check_width(record, header, positions.back(), table);
    Record& row = table.rows.emplace_back(Record{record.number, {}});
    row.cells.reserve(positions.size());
    for (const size_t position : positions) {
      row.cells.push_back(std::move(record.cells[position]));
    }
    // Freed as it is used, so that the table is not in memory twice.
    record = Record{};
  }
}

/// Removes the header and the rows above it, and returns the columns' names.
Record take_header(std::vector<Record>& records, const Table& table, std::string_view expected_column) {
  const size_t header = find_header(records, table, expected_column);
  if (!table.dialect.header_row && !expected_column.empty()) {
    check_is_header(std::span(records).subspan(header), table, expected_column);
    check_titles(records, header, table);
  }
  const int64_t number = records[header].number;
  Record names{number, table.dialect.columns.empty() ? records[header].cells : table.dialect.columns};
  if (header > 0) {
    log_line(fmt::format("{}: the header is in row {}", table.file_name, number));
  }
  std::erase_if(records, [&](const Record& record) { return record.number <= number; });
  return names;
}

std::vector<std::string> texts_of(const Params& params, const std::string& name) {
  std::vector<std::string> texts = params.strings(name);
  for (std::string& text : texts) {
    text = std::string(trim(text));
    if (text.empty()) {
      throw Error("param {}: an entry is empty", name);
    }
  }
  return texts;
}

}  // namespace

Dialect Dialect::from(const Params& params) {
  Dialect dialect;
  dialect.encoding = params.find<std::string>("encoding");
  dialect.label = params.find<std::string>("label");
  dialect.match_case = params.find<bool>("match_case");
  dialect.match_spelling = params.find<bool>("match_spelling");
  dialect.skip_footer = params.find<bool>("skip_footer");
  dialect.skip_totals = params.find<bool>("skip_totals");
  dialect.multiline = params.find<bool>("multiline");
  dialect.skip_comments = params.find<bool>("skip_comments");
  dialect.skip_empty_rows = params.find<bool>("skip_empty_rows");
  if (const auto delimiter = params.find<std::string>("delimiter")) {
    if (delimiter->size() != 1 || delimiter->find_first_of("\"\r\n") == 0) {
      throw Error("param delimiter: \"{}\" must be one character, such as \";\" or \"\\t\"", *delimiter);
    }
    dialect.delimiter = delimiter->front();
  }
  if (const auto decimal = params.find<std::string>("decimal")) {
    dialect.decimal_comma = decimal == ",";
  }
  if (const auto order = params.find<std::string>("date_order")) {
    dialect.day_first = order == "day_first";
  }
  dialect.header_row = params.find<int64_t>("header_row");
  dialect.missing = params.strings("missing");
  dialect.not_missing = texts_of(params, "not_missing");
  const auto both = std::ranges::find_first_of(dialect.not_missing, dialect.missing);
  if (both != dialect.not_missing.end()) {
    throw Error("the params missing and not_missing both list \"{}\"", *both);
  }
  dialect.columns = texts_of(params, "columns");
  std::set<std::string> keys;
  for (const std::string& name : dialect.columns) {
    if (!keys.insert(name_key(name)).second) {
      throw Error("param columns: two columns are named \"{}\"", name);
    }
  }
  return dialect;
}

size_t Table::column(std::string_view name, std::string_view asked_by) const {
  const auto found = find_name(columns, name);
  if (!found) {
    throw Error("{}: {} has no column \"{}\"; its columns are {}", asked_by, file_name, name,
                fmt::join(columns, ", "));
  }
  return *found;
}

std::string Table::place(size_t row, size_t column) const {
  return fmt::format("{}: row {}, column \"{}\"", file_name, rows[row].number, columns[column]);
}

Table read_table(const fs::path& path, const Dialect& dialect, std::string_view expected_column) {
  if (fs::is_directory(path)) {
    throw Error("{} is a folder, and a table must be one file", display_name(path));
  }
  return parse_table(read_input_file(path).bytes, display_name(path), dialect, expected_column);
}

Table parse_table(std::string_view bytes, const std::string& name, const Dialect& dialect,
                  std::string_view expected_column) {
  Table table{name, dialect, {}, {}};
  const std::string text = decode_text(bytes, dialect.encoding, table.file_name);
  if (!dialect.delimiter) {
    table.dialect.delimiter = detect_delimiter(text, dialect, expected_column);
  }
  CsvRecords parsed =
      parse_csv(text, *table.dialect.delimiter, text.size(), dialect.multiline.value_or(true));
  std::vector<Record>& records = parsed.records;
  if (const auto& unclosed = parsed.unclosed) {
    throw Error("{}: row {}, column {}: a quote opens here and is not closed", table.file_name,
                unclosed->number, unclosed->cells.size());
  }
  check_multiline_cells(records, table);
  const bool has_header = dialect.columns.empty() || dialect.header_row;
  if (!has_header && has_excel_hint(text)) {
    records.erase(records.begin());
  }
  if (records.empty()) {
    throw Error("{} is empty", table.file_name);
  }
  const Record header =
      has_header ? take_header(records, table, expected_column) : Record{0, dialect.columns};
  // A first row with the very names of the param columns is a header all the same.
  if (!has_header && std::ranges::equal(records.front().cells, header.cells, {}, name_key, name_key)) {
    records.erase(records.begin());
  }
  take_rows(std::move(parsed), header, table);
  if (table.rows.empty() && has_header) {
    throw Error("{} has a header in row {}, but no rows under it", table.file_name, header.number);
  }
  if (table.rows.empty()) {
    throw Error("{} has no rows", table.file_name);
  }
  return table;
}

}  // namespace mlbuild::trainer
