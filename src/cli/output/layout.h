#pragma once

#include <cstdio>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

// Text laid out for the width of a terminal. A pipe or file gets each line whole, for grep and scripts.
namespace mlbuild::cli {

/// The width of text that looks the same everywhere, such as the help.
constexpr size_t kStandardWidth = 80;

constexpr size_t kUnlimitedWidth = std::numeric_limits<size_t>::max() / 2;

/// The columns of the terminal behind `stream`, or `kUnlimitedWidth` if there is none.
size_t width_of(FILE* stream);

/// The characters of `text`, without its colour codes.
size_t columns_in(std::string_view text);

/// `text` with its long lines broken at spaces. The rest of a line is indented `hang` more than its start.
/// Fields, which two spaces separate, stay whole if they can. What a user would copy always does, and may
/// then be too long: a word, a path, anything in quotes or backticks, `key = value`, and a command
/// that follows a colon.
std::string wrapped(std::string_view text, size_t width, size_t hang = 2);

/// The rows with their columns lined up, each ending in a newline. The cells must be printable. A last column
/// that does not fit is wrapped, or, if there is little room for that, goes below the rest of its row.
std::string table_text(const std::vector<Strings>& rows, size_t width, size_t indent = 0);

/// Removes the columns that have nothing below their heading, which is the first row.
void drop_empty_columns(std::vector<Strings>& rows);

/// Prints `text` and a newline, wrapped if the stream is a terminal.
void print_wrapped(std::string_view text, size_t hang = 2, FILE* stream = stdout);

/// Prints wrapped text on standard error.
void print_notice(std::string_view text);

}  // namespace mlbuild::cli
