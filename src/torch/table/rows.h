#pragma once

#include <span>
#include <vector>

#include "table/table.h"

// Telling a table's samples from the other rows under its header.
namespace mlbuild::trainer {

/// Whether one of `records` has the header's cell in this column. A row that equals the header does not
/// count.
bool recurs(const Record& header, size_t column, std::span<const Record> records);

/// Throws if the lines of a quoted cell look like rows, as between two stray inch marks, unless the param
/// multiline is set.
void check_multiline_cells(std::span<const Record> records, const Table& table);

/// Removes comments, repeated headers, totals, and notes at the end. A row that could also be a sample is
/// an error, unless a param decides. `table` has its columns, and no rows yet.
void drop_non_samples(std::vector<Record>& records, const Record& header, const Table& table);

/// Adds those of the file's `empty_records` that the param skip_empty_rows makes samples. Without the param,
/// one among rows to predict is an error: leaving it out would renumber the predictions after it.
void add_empty_samples(std::vector<Record>& records, const std::vector<Record>& empty_records,
                       const Record& header, const Table& table);

}  // namespace mlbuild::trainer
