#include "cli/output/layout.h"

#include <fmt/format.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "os/fs/files.h"

namespace mlbuild::cli {
namespace {

constexpr size_t kNone = std::string_view::npos;

/// A piece of a line that is never broken.
struct Word {
  size_t gap = 0;  ///< The spaces before it.
  std::string_view text;
};

/// Past the quotation that opens at `at`. An apostrophe, or a quote that is not closed, opens none.
size_t end_of_quotation(std::string_view line, size_t at) {
  const char mark = line[at];
  if (!contains("\"`'", {&mark, 1}) ||
      (mark == '\'' && at > 0 && !contains(" (=[", line.substr(at - 1, 1)))) {
    return at + 1;
  }
  for (size_t end = at + 1; end < line.size(); end += mark == '"' && line[end] == '\\' ? 2 : 1) {
    if (line[end] == mark) {
      return end + 1;
    }
  }
  return at + 1;
}

/// With `is_value`, spaces inside brackets do not end the word.
size_t end_of_word(std::string_view line, size_t at, bool is_value = false) {
  int depth = 0;
  while (at < line.size() && (line[at] != ' ' || (is_value && depth > 0))) {
    depth += static_cast<int>(line[at] == '[' || line[at] == '{');
    depth -= static_cast<int>(line[at] == ']' || line[at] == '}');
    at = end_of_quotation(line, at);
  }
  return at;
}

/// Messages give a command after a colon, and it lasts until the clause ends.
size_t end_of_command(std::string_view line, size_t start) {
  const std::string_view before = line.substr(0, start);
  const std::string_view rest = line.substr(start);
  const bool is_announced =
      (before.ends_with(": ") && !before.ends_with("error: ")) || before.ends_with(", then ");
  if (!is_announced || (!rest.starts_with("mlbuild ") && !rest.starts_with("cd "))) {
    return start;
  }
  size_t end = end_of_word(line, start);
  while (end + 1 < line.size() && line[end - 1] != ';' && line[end - 1] != ',' && line[end + 1] != ' ') {
    end = end_of_word(line, end + 1);
  }
  return end;
}

/// Messages do not quote paths, so only the disk can tell that a space is part of one.
size_t end_of_spaced_path(std::string_view line, size_t start) {
  constexpr int kMostSpaces = 4;
  size_t end = end_of_word(line, start);
  size_t found = start;
  if (line.substr(start).starts_with("//")) {
    return found;
  }
  for (int spaces = 0; spaces < kMostSpaces && end + 1 < line.size() && line[end + 1] != ' '; ++spaces) {
    const size_t last_word = end + 1;
    end = end_of_word(line, last_word);
    const size_t name_end = std::min(line.find_first_of("/,;:)", last_word), end);
    if (name_end > last_word && link_status_of(std::string(line.substr(start, name_end - start))).exists()) {
      found = end;
      spaces = -1;
    }
  }
  return found;
}

std::vector<Word> words_of(std::string_view line) {
  std::vector<Word> words;
  for (size_t at = 0, start = line.find_first_not_of(' '); start != kNone;
       start = line.find_first_not_of(' ', at)) {
    size_t end =
        std::max({end_of_word(line, start), end_of_command(line, start), end_of_spaced_path(line, start)});
    if (line.substr(end).starts_with(" = ")) {
      end = end_of_word(line, end + 3, true);
    }
    words.push_back({start - at, line.substr(start, end - start)});
    at = end;
  }
  return words;
}

/// Of the field that starts with this word.
size_t field_width(const std::vector<Word>& words, size_t first) {
  size_t width = columns_in(words[first].text);
  for (size_t i = first + 1; i < words.size() && words[i].gap == 1; ++i) {
    width += 1 + columns_in(words[i].text);
  }
  return width;
}

std::string wrapped_line(std::string_view line, size_t width, size_t hang) {
  if (line.size() <= width || columns_in(line) <= width) {
    return std::string(line);
  }
  const std::vector<Word> words = words_of(line);
  const size_t margin = words.empty() ? 0 : words[0].gap + hang;
  std::string text;
  size_t column = 0;
  for (size_t i = 0; i < words.size(); ++i) {
    const Word& word = words[i];
    const size_t needed = word.gap > 1 ? field_width(words, i) : columns_in(word.text);
    if (i > 0 && column + word.gap > margin && column + word.gap + needed > width) {
      // A long word gives up some of the margin if it then fits.
      const size_t length = columns_in(word.text);
      column = length <= width ? std::min(margin, width - length) : margin;
      text.append("\n").append(column, ' ');
    } else {
      text.append(word.gap, ' ');
      column += word.gap;
    }
    text += word.text;
    column += columns_in(word.text);
  }
  return text;
}

}  // namespace

size_t width_of(FILE* stream) {
  constexpr size_t kNarrowest = 40;
  winsize size{};
  if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0) {
    return kUnlimitedWidth;
  }
  return size.ws_col == 0 ? kStandardWidth : std::max<size_t>(size.ws_col, kNarrowest);
}

size_t columns_in(std::string_view text) {
  size_t columns = 0;
  bool in_code = false;
  for (const char byte : text) {
    in_code = in_code || byte == '\x1b';
    columns += static_cast<size_t>(!in_code && (byte & 0xC0) != 0x80);
    in_code = in_code && byte != 'm';
  }
  return columns;
}

std::string wrapped(std::string_view text, size_t width, size_t hang) {
  std::string lines;
  for (size_t end = text.find('\n'); end != kNone; end = text.find('\n')) {
    lines += wrapped_line(text.substr(0, end), width, hang) + "\n";
    text.remove_prefix(end + 1);
  }
  return lines + wrapped_line(text, width, hang);
}

std::string table_text(const std::vector<Strings>& rows, size_t width, size_t indent) {
  constexpr size_t kNarrowestColumn = 36;
  constexpr size_t kIndentBelow = 4;
  std::vector<size_t> starts(rows.empty() ? 0 : rows[0].size() + 1, indent);
  for (size_t column = 1; column < starts.size(); ++column) {
    for (const Strings& row : rows) {
      starts[column] = std::max(starts[column], starts[column - 1] + columns_in(row[column - 1]) + 2);
    }
  }
  std::string text;
  for (const Strings& row : rows) {
    const size_t last = row.size() - 1;
    const bool goes_below = starts.back() > width + 2 && starts[last] + kNarrowestColumn > width;
    std::string line;
    for (size_t column = 0; column < row.size() && !(goes_below && column == last); ++column) {
      line.append(starts[column] - columns_in(line), ' ').append(row[column]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    const size_t first = std::min(line.find_first_not_of(' '), starts[last]);
    text += wrapped(line, width, goes_below ? kIndentBelow : starts[last] - first) + "\n";
    if (goes_below && !row[last].empty()) {
      text += wrapped(std::string(indent + kIndentBelow, ' ') + row[last], width, 0) + "\n";
    }
  }
  return text;
}

void drop_empty_columns(std::vector<Strings>& rows) {
  for (size_t column = rows[0].size(); column-- > 0;) {
    if (std::all_of(rows.begin() + 1, rows.end(),
                    [column](const Strings& row) { return row[column].empty(); })) {
      for (Strings& row : rows) {
        row.erase(row.begin() + static_cast<ptrdiff_t>(column));
      }
    }
  }
}

void print_wrapped(std::string_view text, size_t hang, FILE* stream) {
  fmt::print(stream, "{}\n", wrapped(text, width_of(stream), hang));
}

void print_notice(std::string_view text) {
  print_wrapped(text, 2, stderr);
}

}  // namespace mlbuild::cli
