#include "table/rows.h"

#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <unordered_set>

#include "step/context.h"
#include "table/cell.h"
#include "table/text.h"

namespace mlbuild::trainer {
namespace {

std::string_view cell_at(const Record& record, size_t column) {
  return column < record.cells.size() ? std::string_view(record.cells[column]) : std::string_view();
}

size_t first_filled(const Record& record) {
  return std::ranges::find_if_not(record.cells, &std::string::empty) - record.cells.begin();
}

/// A row without a label is not trained on, so it does not matter whether it is a sample.
bool lacks_label(const Record& record, const Record& header, const Table& table) {
  const auto label = table.dialect.label ? find_name(header.cells, *table.dialect.label) : std::nullopt;
  return label && cell_at(record, *label).empty();
}

bool is_comment(const Record& record, const Record& header, const Table& table) {
  const std::string& first = record.cells.front();
  const bool is_short = record.cells.size() < table.columns.size();
  if (!first.starts_with('#') || spells_missing(first)) {
    // The end of a Markdown fence.
    return is_short && first == "```";
  }
  if (table.dialect.skip_comments) {
    return *table.dialect.skip_comments;
  }
  // Colours, ranks and hashtags start with a # too, but have no space after it.
  const bool has_space = first.starts_with("# ");
  if (!is_short && !has_space) {
    return false;
  }
  if ((is_short && (has_space || record.cells.size() == 1)) || lacks_label(record, header, table)) {
    return true;
  }
  throw Error(
      "{}: row {} starts with \"{}\", and could be a comment or a sample; set the param skip_comments to "
      "true to leave out the rows that start with #, or to false to read them",
      table.file_name, record.number, first);
}

/// Whether a row that equals the header repeats it: one of the names is no value of its column.
bool can_repeat(const Record& header, std::span<const Record> records) {
  for (size_t column = 0; column < header.cells.size(); ++column) {
    const std::string& name = header.cells[column];
    if (!name.empty() && !parse_number(name, false) && !recurs(header, column, records)) {
      return true;
    }
  }
  return false;
}

/// With fewer terms, as in 1, 2, 3, a sum is often chance.
constexpr size_t kFewestTerms = 3;

/// Half a unit of the last decimal place, or 0 for a whole number.
double rounding_of(std::string_view cell) {
  const size_t mark = cell.find_last_of(".,");
  return mark == std::string_view::npos ? 0
                                        : 0.5 * std::pow(10.0, 1 - static_cast<double>(cell.size() - mark));
}

/// Whether most of the numbers in `record` are the sums or the means of their columns in `rows`.
bool summarises(const Record& record, std::span<const Record> rows, size_t fewest_terms = kFewestTerms) {
  constexpr double kTolerance = 1e-9;
  size_t numbers = 0;
  size_t exact = 0;
  size_t rounded = 0;
  for (size_t column = 0; column < record.cells.size(); ++column) {
    const double total = parse_any_number(record.cells[column]).value_or(0);
    if (total == 0) {
      continue;
    }
    double sum = 0;
    double count = 0;
    size_t terms = 0;
    bool is_usual = false;
    for (const Record& row : rows) {
      const std::optional<double> term = parse_any_number(cell_at(row, column));
      sum += term.value_or(0);
      count += term ? 1 : 0;
      terms += term.value_or(0) != 0 ? 1 : 0;
      is_usual = is_usual || term == total;
    }
    ++numbers;
    // A value that samples have too, such as 3 among ratings from 1 to 5, is the mean by chance.
    if (terms >= fewest_terms && !is_usual) {
      const double error =
          std::min(std::abs(sum - total), std::abs(sum / count - total)) - kTolerance * std::abs(total);
      exact += error <= 0 ? 1 : 0;
      rounded += error <= rounding_of(record.cells[column]) ? 1 : 0;
    }
  }
  return 2 * (numbers > 1 ? rounded : exact) > numbers;
}

enum class Footer { kNo, kMaybe, kYes };

/// Whether `record` is a total, or a note in the first cell alone, under the rows `above`.
Footer classify_footer(const Record& record, std::span<const Record> above, size_t width) {
  static const RE2 sum_word("(?i)(grand |sub)?(totals?|sum|summe|gesamt):?");
  static const RE2 mean_word("(?i)(grand |sub)?(average|mean):?");
  static const RE2 words(R"(\pL.*\s)");
  const size_t column = first_filled(record);
  const std::string& first = record.cells[column];
  const bool names_sum = RE2::FullMatch(first, sum_word);
  if (summarises(record, above)) {
    return names_sum ? Footer::kYes : Footer::kMaybe;
  }
  // "average" may be one of the column's ordinary values.
  const auto has_same_cell = [&](const Record& row) { return cell_at(row, column) == first; };
  if ((names_sum || RE2::FullMatch(first, mean_word)) && std::ranges::none_of(above, has_same_cell)) {
    return Footer::kMaybe;
  }
  if (width == 1 || column > 0 || record.filled_cells() > 1 || !RE2::PartialMatch(first, words)) {
    return Footer::kNo;
  }
  const bool follows_gap = record.number > above.back().number + 1;
  const bool is_short = record.cells.size() < width;
  if (follows_gap && is_short) {
    return Footer::kYes;
  }
  return follows_gap || is_short ? Footer::kMaybe : Footer::kNo;
}

void drop_footer(std::vector<Record>& records, const Record& header, const Table& table) {
  const std::optional<bool> skip = table.dialect.skip_footer;
  while (records.size() > 1 && skip.value_or(true)) {
    const Record& last = records.back();
    const Footer footer =
        classify_footer(last, std::span(records).first(records.size() - 1), table.columns.size());
    if (footer == Footer::kNo) {
      return;
    }
    if (footer == Footer::kMaybe && !skip && !lacks_label(last, header, table)) {
      throw Error(
          "{}: row {}, which starts with \"{}\", looks like a total or a note; set the param skip_footer to "
          "true to leave it out, or to false if it is a sample",
          table.file_name, last.number, last.cells[first_filled(last)]);
    }
    log_line(fmt::format("{}: left out row {}, a total or a note", table.file_name, last.number));
    records.pop_back();
  }
}

/// The positions of the rows with a word such as Subtotal, if most of them sum up the rows before or after
/// them.
std::vector<size_t> find_subtotals(std::span<const Record> records) {
  static const RE2 word(R"((?i)totals?\b|\bsum\b|summe\b|gesamt|\baverage\b|\bmean\b)");
  const auto has_word = [](const std::string& cell) { return RE2::PartialMatch(cell, word); };
  std::vector<size_t> named;
  for (size_t row = 0; row < records.size(); ++row) {
    if (std::ranges::any_of(records[row].cells, has_word)) {
      named.push_back(row);
    }
  }
  size_t totals = 0;
  for (size_t index = 0; index < named.size(); ++index) {
    const size_t row = named[index];
    const size_t start = index > 0 ? named[index - 1] + 1 : 0;
    const size_t end = index + 1 < named.size() ? named[index + 1] : records.size();
    const bool sums_up = summarises(records[row], records.subspan(start, row - start), 2) ||
                         summarises(records[row], records.subspan(row + 1, end - row - 1), 2);
    totals += sums_up ? 1 : 0;
  }
  return 2 * totals >= named.size() ? named : std::vector<size_t>();
}

/// For the totals above the last row, which is for skip_footer to decide.
void drop_totals(std::vector<Record>& records, const Record& header, const Table& table) {
  const std::optional<bool> skip = table.dialect.skip_totals;
  if (records.empty() || !skip.value_or(true)) {
    return;
  }
  std::vector<size_t> totals = find_subtotals(records);
  std::erase(totals, records.size() - 1);
  if (totals.empty() && summarises(records.front(), std::span(records).subspan(1))) {
    totals.push_back(0);
  }
  for (const size_t row : totals) {
    Record& total = records[row];
    if (skip) {
      log_line(fmt::format("{}: left out row {}, a total", table.file_name, total.number));
      total.cells.clear();
    } else if (!lacks_label(total, header, table)) {
      throw Error(
          "{}: row {}, which starts with \"{}\", looks like a total of other rows; set the param skip_totals "
          "to true to leave out such rows, or to false if they are samples",
          table.file_name, total.number, total.cells[first_filled(total)]);
    }
  }
  std::erase_if(records, [](const Record& record) { return record.cells.empty(); });
}

}  // namespace

void check_multiline_cells(std::span<const Record> records, const Table& table) {
  if (table.dialect.multiline) {
    return;
  }
  std::map<size_t, std::unordered_set<std::string_view>> values;
  const auto fits = [&](const std::string& cell, const Record& record, size_t column) {
    if (parse_any_number(record.cells[column])) {
      return parse_any_number(cell).has_value();
    }
    const auto [known, is_new] = values.try_emplace(column);
    for (const Record& row : records.first(is_new ? records.size() : 0)) {
      known->second.insert(cell_at(row, column));
    }
    return known->second.contains(cell);
  };
  const auto has_line_break = [](const std::string& cell) {
    return cell.find_first_of("\r\n") != std::string::npos;
  };
  const char delimiter = table.dialect.delimiter.value_or(',');
  for (const Record& record : records) {
    const size_t width = record.cells.size();
    const size_t quoted = std::ranges::find_if(record.cells, has_line_break) - record.cells.begin();
    if (quoted == width) {
      continue;
    }
    const std::string text = fmt::format("{}", fmt::join(record.cells, std::string(1, delimiter)));
    const std::vector<Record> lines = parse_csv(text, delimiter, text.size(), false).records;
    const bool are_full =
        std::ranges::all_of(lines, [&](const Record& line) { return line.cells.size() == width; });
    // Prose may have as many commas by chance, but not also another column's values in their place.
    for (size_t column = 0; are_full && lines.size() > 1 && column < width; ++column) {
      if (column != quoted && std::ranges::all_of(lines, [&](const Record& line) {
            return fits(line.cells[column], record, column);
          })) {
        throw Error(
            "{}: row {}, column {}: a quote opens here and closes {} lines on, around what look like rows; "
            "set the param multiline to false if the quotes are stray, as inch marks are, or to true if that "
            "is one cell",
            table.file_name, record.number, quoted + 1, lines.back().number - 1);
      }
    }
  }
}

bool recurs(const Record& header, size_t column, std::span<const Record> records) {
  return std::ranges::any_of(records, [&](const Record& row) {
    return cell_at(row, column) == header.cells[column] && row.cells != header.cells;
  });
}

void drop_non_samples(std::vector<Record>& records, const Record& header, const Table& table) {
  const auto equals_header = [&](const Record& record) { return record.cells == header.cells; };
  if (std::ranges::any_of(records, equals_header) && can_repeat(header, records)) {
    std::erase_if(records, equals_header);
  }
  std::erase_if(records, [&](const Record& record) { return is_comment(record, header, table); });
  drop_footer(records, header, table);
  drop_totals(records, header, table);
}

void add_empty_samples(std::vector<Record>& records, const std::vector<Record>& empty_records,
                       const Record& header, const Table& table) {
  const std::optional<bool> skip = table.dialect.skip_empty_rows;
  if (table.dialect.label || skip.value_or(false) || records.empty()) {
    return;
  }
  const int64_t last = records.back().number;
  for (const Record& record : empty_records) {
    if (record.number < header.number || record.cells.size() < header.cells.size()) {
      continue;
    }
    if (skip) {
      records.push_back(record);
    } else if (record.number < last) {
      throw Error(
          "{}: row {} is empty, and could be a gap or a sample without values; set the param skip_empty_rows "
          "to true to leave out such rows, or to false to predict for them",
          table.file_name, record.number);
    }
  }
  std::ranges::sort(records, {}, &Record::number);
}

}  // namespace mlbuild::trainer
