#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/path.h"
#include "base/saved_text.h"
#include "base/units.h"
#include "formats/csv.h"
#include "metrics/logger_formats.h"
#include "metrics/metrics_reader.h"

namespace mlbuild {
namespace {

using formats::CsvReader;

/// The next row that has something in it; empty at the end.
Strings next_row(CsvReader& rows) {
  while (!trim(rows.unread()).empty()) {
    Strings cells;
    if (!rows.read_row(cells)) {
      throw failure(fmt::format("row {} has a quote that is not closed", rows.row()));
    }
    if (!rows.had_line_end()) {
      throw failure(fmt::format("row {} has no line end, so it may be cut short", rows.row()));
    }
    if (!std::ranges::all_of(cells, &std::string::empty)) {
      return cells;
    }
  }
  return {};
}

std::optional<size_t> step_column(const Strings& header) {
  for (const std::string_view name : {"step", "global_step", "epoch"}) {
    if (const auto found = std::ranges::find(header, name, lowercase); found != header.end()) {
      return static_cast<size_t>(found - header.begin());
    }
  }
  return std::nullopt;
}

/// The columns that say which fold, split or model a row is of: those of a well-known name, and then as many
/// others as it takes to tell apart the rows of one step.
std::vector<size_t> group_columns(CsvReader reader, const Strings& header) {
  const Strings certain{"fold", "seed",  "split", "phase",  "stage",
                        "mode", "model", "set",   "subset", "dataset"};
  const Strings numbered{"run", "trial", "repeat", "class", "task", "client", "k"};
  const std::optional<size_t> steps = step_column(header);
  std::vector<size_t> columns;
  std::vector<size_t> others;
  std::vector<std::set<std::string>> values(header.size());
  std::vector<bool> names_rows(header.size(), true);
  const auto each_row = [&](const auto& visit) {
    try {
      CsvReader rows = reader;
      for (Strings cells; !(cells = next_row(rows)).empty() && cells.size() == header.size();) {
        visit(cells);
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // read_rows comes to the same row, and reports it.
    }
  };
  each_row([&](const Strings& cells) {
    for (size_t column = 0; column < header.size(); ++column) {
      const std::string& cell = cells[column];
      if (!cell.empty() && values[column].size() < 2) {
        values[column].insert(cell);
      }
      // A time and a tensor(0.5) are values too.
      names_rows[column] =
          names_rows[column] && !parse_number(cell) && cell.find_first_of(":([") == std::string::npos;
    }
  });
  for (size_t column = 0; column < header.size(); ++column) {
    const std::string name = lowercase(header[column]);
    if (values[column].size() > 1 && contains(certain, name)) {
      columns.push_back(column);
    } else if (values[column].size() > 1 && steps && (names_rows[column] || contains(numbered, name))) {
      others.push_back(column);
    }
  }
  const auto distinct_rows = [&] {
    std::set<Strings> keys;
    each_row([&](const Strings& cells) {
      Strings key{cells[steps.value()]};
      std::ranges::transform(columns, std::back_inserter(key), [&](size_t column) { return cells[column]; });
      keys.insert(std::move(key));
    });
    return keys.size();
  };
  for (const size_t column : others) {
    const size_t before = distinct_rows();
    columns.push_back(column);
    if (distinct_rows() == before) {
      columns.pop_back();
    }
  }
  std::ranges::sort(columns);
  return columns;
}

/// Such as "fold_0/val", as if each group had logged to a folder of its own.
std::string group_of(const Strings& cells, const Strings& header, const std::vector<size_t>& columns) {
  std::string group;
  for (const size_t column : columns) {
    const std::optional<double> number = parse_number(cells[column]);
    group = join_path(group, number ? fmt::format("{}_{}", header[column], *number) : cells[column]);
  }
  return group;
}

/// The text starts with the cursor's rows, which give no points again.
void read_rows(CsvReader& rows, LoggerCursor& cursor, LoggerFile& file) {
  const size_t known_rows = cursor.rows.size();
  auto remember = [&, unread = rows.unread()]() mutable {
    constexpr size_t kKeptRows = 3;
    cursor.rows.resize(std::min(cursor.rows.size(), kKeptRows - 1));
    cursor.rows.emplace_back(unread.substr(0, unread.size() - rows.unread().size()));
    unread = rows.unread();
  };
  cursor.rows.clear();
  const Strings header = next_row(rows);
  const std::optional<size_t> steps = step_column(header);
  remember();
  std::vector<size_t>& groups = cursor.groups;
  std::ranges::copy(group_columns(rows, header), std::back_inserter(groups));
  sort_unique(groups);
  std::erase_if(groups, [&](size_t column) { return column >= header.size(); });
  std::vector<bool> has_numbers(header.size());
  size_t count = 1;
  for (Strings cells = next_row(rows); !cells.empty(); cells = next_row(rows)) {
    remember();
    if (++count <= known_rows) {
      continue;
    }
    // Without steps, the rows may as well be classes or models, and the last is nothing final.
    if (count > 2 && !steps) {
      file.points.clear();
      throw failure("its first row names no `step` or `epoch` among columns that commas divide");
    }
    if (cells.size() != header.size()) {
      throw failure(fmt::format("row {} has {}, and the header has {}", rows.row(),
                                counted(cells.size(), "cell"), header.size()));
    }
    const int64_t step = steps ? step_of(parse_number(cells[*steps])) : Metric::kNoStep;
    const std::string group = group_of(cells, header, groups);
    for (size_t column = 0; column < cells.size(); ++column) {
      if (column == steps || header[column].empty() || cells[column].empty() ||
          std::ranges::count(groups, column) > 0) {
        continue;
      }
      const std::string name = join_path(group, header[column]);
      if (const std::optional<double> number = parse_number(cells[column])) {
        has_numbers[column] = true;
        file.points.push_back({name, *number, step});
        file.unfinished.erase(name);
      } else if (has_numbers[column]) {
        file.unfinished.insert(name);
        if (file.problem.empty()) {
          file.problem = fmt::format("row {} has {} for {}, which is not a number", rows.row(),
                                     quote(cells[column]), quote(header[column]));
        }
      }
    }
  }
}

/// Says whether it came to the end.
bool read_table(std::string_view bytes, char delimiter, LoggerCursor& cursor, LoggerFile& file) {
  try {
    const std::string text = plain_text(join(cursor.rows, "").append(bytes));
    CsvReader rows(text, delimiter);
    read_rows(rows, cursor, file);
    return true;
  } catch (const Error& error) {
    file.stop_at(error.what());
    return false;
  }
}

LoggerFile parse_table(std::string_view bytes, char delimiter) {
  LoggerFile file;
  LoggerCursor start;
  read_table(bytes, delimiter, start, file);
  return file;
}

LoggerFile resume_table(std::string_view bytes, char delimiter, LoggerCursor& cursor) {
  bytes = whole_lines(bytes);
  LoggerFile file;
  if (trim(bytes).empty()) {
    return file;
  }
  const size_t groups = cursor.groups.size();
  // A new fold renames the earlier rows too.
  if (!read_table(bytes, delimiter, cursor, file) || (cursor.offset > 0 && cursor.groups.size() > groups)) {
    cursor = {.groups = cursor.groups};
    return {};
  }
  cursor.offset += bytes.size();
  return file;
}

LoggerFile without_timestamps(LoggerFile file) {
  std::erase_if(file.points, [](const Metric& point) { return point.name == "timestamp"; });
  return file;
}

}  // namespace

LoggerFile parse_metrics_csv(std::string_view bytes) {
  LoggerFile file = parse_table(bytes, ',');
  if (file.points.empty() && file.problem.empty() && contains(trim(bytes), "\n")) {
    file.problem = "no column holds numbers such as 0.25";
  }
  return file;
}

bool has_groups_of_rows(std::string_view bytes) {
  try {
    CsvReader rows(bytes, ',');
    const Strings header = next_row(rows);
    return step_column(header) && !group_columns(rows, header).empty();
  } catch (const Error&) {
    return false;
  }
}

LoggerFile parse_dvclive_series(std::string_view bytes) {
  return without_timestamps(parse_table(bytes, '\t'));
}

LoggerFile resume_metrics_csv(std::string_view bytes, LoggerCursor& cursor) {
  return resume_table(bytes, ',', cursor);
}

LoggerFile resume_dvclive_series(std::string_view bytes, LoggerCursor& cursor) {
  return without_timestamps(resume_table(bytes, '\t', cursor));
}

}  // namespace mlbuild
