#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/schema.h"
#include "table/table.h"

// Reading a whole column, whose cells together decide what one alone leaves open.
namespace mlbuild::trainer {

/// For a column of numbers or dates, where the param not_missing does not apply.
bool is_missing(const Table& table, std::string_view cell);

/// Numbers or dates if most of the cells that have a value are such; otherwise categories.
ColumnType infer_type(const Table& table, size_t column);

/// Throws if a column that was inferred to be of `type` may well be of another: codes that look like numbers,
/// or measurements and dates that look like categories.
void check_inferred_type(const Table& table, size_t column, ColumnType type);

/// A value for each row, or none where it is missing. Throws at a cell that is not of `type`, a number or
/// a date, and at one that can be read in two ways when nothing in the file tells which.
std::vector<std::optional<double>> read_numbers(const Table& table, size_t column, ColumnType type);

}  // namespace mlbuild::trainer
