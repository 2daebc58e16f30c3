#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/schema.h"
#include "data/split.h"
#include "table/table.h"

// Telling which cells of a column are the same category, or the same class.
namespace mlbuild::trainer {

bool is_missing_category(const Table& table, std::string_view cell);

/// Whether the cell counts as missing only by its spelling, such as NA: it is not empty, and no param lists
/// it.
bool is_presumed_missing(const Table& table, std::string_view cell);

/// What a category is compared by. Spacing, a final full stop and the spelling of a number make no
/// difference. A single letter keeps its case, unless it is one of Latin-1's accented ones.
std::string category_key(std::string_view cell, CaseRule rule = CaseRule::kIgnore);

/// How many of `rows` have each category, by the name that a model stores for it. "" is a missing value.
std::map<std::string, size_t> count_categories(const Table& table, size_t column, const Rows& rows);

/// For each of `rows`, the index of its category in `names`, if it is there.
std::vector<std::optional<int64_t>> find_categories(const Table& table, size_t column, const Rows& rows,
                                                    const std::vector<std::string>& names, CaseRule rule);

/// Warns if values that differ by case count as one, unless the param match_case asks for that.
void warn_of_merged_case(const Table& table, size_t column);

/// Warns if a value such as NA cannot be told from the column's other missing values.
void warn_of_merged_missing(const Table& table, size_t column);

}  // namespace mlbuild::trainer
