#pragma once

#include <optional>
#include <string>
#include <string_view>

// Reading one trimmed cell.
namespace mlbuild::trainer {

/// Whether the cell is empty or a usual spelling of "no value", such as NA, null or #N/A.
bool spells_missing(std::string_view cell);

/// A finite number. It may have separators between thousands, a currency sign, a percent sign, or an
/// accountant's brackets for a minus.
std::optional<double> parse_number(std::string_view cell, bool decimal_comma);

/// A number with a decimal point or, failing that, with a decimal comma.
std::optional<double> parse_any_number(std::string_view cell);

/// Whether the cell is a number with a zero in front, as postcodes have. A month or an hour, 07, is not.
bool looks_like_code(std::string_view cell);

/// The first day of a month such as 1949-01 or Jan 1949, in days since 1970.
std::optional<double> parse_month(std::string_view cell);

/// A month, or a date with or without a time, in days since 1970. `day_first` tells how to read 01/02/2024.
std::optional<double> parse_date(std::string_view cell, bool day_first);

}  // namespace mlbuild::trainer
