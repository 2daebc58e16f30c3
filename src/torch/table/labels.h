#pragma once

#include <optional>
#include <string>

#include "data/schema.h"
#include "data/split.h"
#include "table/table.h"

namespace mlbuild::trainer {

/// Removes the rows that have no label, and says so in the log. A label that could be a class or no value,
/// such as NA, is an error.
void drop_unlabelled(Table& table, size_t column, const std::optional<std::string>& task = std::nullopt);

/// Drops the unlabelled test rows, whose classes are known.
void drop_unlabelled(Table& table, size_t column, const Target& target);

/// Finds the classes, in order, unless the label is a number to regress on. Without a `task`, it is
/// one if its values are numbers, and not just a few whole ones. Numbers that could well be either are an
/// error.
Target describe_target(const Table& table, size_t column, const std::optional<std::string>& task);

/// Each row's class, or all 0 for regression.
std::vector<int64_t> class_indices(const Table& table, size_t column, const Target& target);

/// Sets a regression target's scaling from `rows`.
void fit_label_scaling(Target& target, const Table& table, size_t column, const Rows& rows);

Array encode_labels(const Table& table, size_t column, const Rows& rows, const Target& target);

}  // namespace mlbuild::trainer
