#include "formats/csv.h"

#include <algorithm>
#include <array>

namespace mlbuild::formats {
namespace {

constexpr std::array<std::string_view, 8> kSpaces = {" ",      "\t",     "\r",     "\n",
                                                     "\u00A0", "\u202F", "\u200B", "\uFEFF"};

size_t trailing_space(std::string_view text) {
  const auto* space =
      std::ranges::find_if(kSpaces, [&](std::string_view one) { return text.ends_with(one); });
  return space == kSpaces.end() ? 0 : space->size();
}

}  // namespace

size_t leading_space(std::string_view text) {
  const auto* space =
      std::ranges::find_if(kSpaces, [&](std::string_view one) { return text.starts_with(one); });
  return space == kSpaces.end() ? 0 : space->size();
}

std::string_view trim(std::string_view text) {
  // Most cells have visible ASCII at both ends, and need no search.
  const auto is_visible = [](unsigned char byte) { return byte > ' ' && byte <= '~'; };
  if (text.empty() || (is_visible(text.front()) && is_visible(text.back()))) {
    return text;
  }
  while (const size_t size = leading_space(text)) {
    text.remove_prefix(size);
  }
  while (const size_t size = trailing_space(text)) {
    text.remove_suffix(size);
  }
  return text;
}

bool CsvReader::read_row(std::vector<std::string>& cells) {
  ++row_;
  do {
    if (!read_cell(cells.emplace_back())) {
      return false;
    }
  } while (skip(delimiter_));
  had_line_end_ = !rest_.empty();
  skip('\r');
  skip('\n');
  return true;
}

bool CsvReader::skip(char character) {
  const bool found = rest_.starts_with(character);
  rest_.remove_prefix(found ? 1 : 0);
  return found;
}

std::string_view CsvReader::bare_cell() const {
  const auto ends_cell = [this](char letter) {
    return letter == delimiter_ || letter == '\n' || letter == '\r';
  };
  return {rest_.begin(), std::ranges::find_if(rest_, ends_cell)};
}

bool CsvReader::read_cell(std::string& cell) {
  const std::string_view bare = bare_cell();
  if (!trim(bare).starts_with('"') ||
      (!multiline_ && std::ranges::count(rest_.substr(0, rest_.find_first_of("\r\n")), '"') < 2)) {
    cell = trim(bare);
    rest_.remove_prefix(bare.size());
    return true;
  }
  rest_.remove_prefix(rest_.find('"') + 1);
  for (size_t quote = rest_.find('"'); quote != std::string_view::npos; quote = rest_.find('"')) {
    cell += rest_.substr(0, quote);
    rest_.remove_prefix(quote + 1);
    if (!skip('"')) {
      return finish_quoted(cell);
    }
    cell += '"';
  }
  return false;
}

bool CsvReader::finish_quoted(std::string& cell) {
  const std::string_view after = bare_cell();
  rest_.remove_prefix(after.size());
  // Text after the quote, on a later line, means that a stray quote has swallowed rows.
  const bool swallowed_rows = !trim(after).empty() && cell.find_first_of("\r\n") != std::string::npos;
  cell += after;
  cell = std::string(trim(cell));
  return !swallowed_rows;
}

}  // namespace mlbuild::formats
