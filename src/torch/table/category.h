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

/// Whether the cell counts as missing only by a spelling that is also a word, such as NA or null, and no
/// param lists it.
bool is_presumed_missing(const Table& table, std::string_view cell);

/// For an error about such a cell: the two params that decide.
std::string missing_remedy(std::string_view cell);

/// A number as a class is named: 1.0 is 1 and 2,5 is 2.5, but 2.10 and 1,000 stay. Other text is unchanged.
std::string number_as_written(const std::string& text);

/// What a category is compared by. Spacing makes no difference. A single letter keeps its case, unless it is
/// one of Latin-1's accented ones.
std::string category_key(std::string_view cell, MatchRule rule = {CaseRule::kIgnore});

/// How many of `rows` have each category, by the name that a model stores for it. "" is a missing value.
std::map<std::string, size_t> count_categories(const Table& table, size_t column, const Rows& rows);

/// For each of `rows`, the index of its category in `names`, if it is there.
std::vector<std::optional<int64_t>> find_categories(const Table& table, size_t column, const Rows& rows,
                                                    const std::vector<std::string>& names, MatchRule rule);

/// Throws if cells that are written differently would be one category, and no param says whether they are.
void check_spellings(const Table& table, size_t column);

/// Checks the spellings in the column `name` of a test file, by itself and beside that of the training file.
void check_test_spellings(const Table& test, const Table& training, const std::string& name);

}  // namespace mlbuild::trainer
