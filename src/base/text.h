#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace mlbuild {

using Strings = std::vector<std::string>;

/// The non-empty pieces between separators. They point into `text`.
std::vector<std::string_view> split(std::string_view text, char separator);

std::string join(const Strings& pieces, std::string_view separator);
std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
bool contains(std::string_view text, std::string_view part);
bool contains(const Strings& list, std::string_view item);
template <class T>
void sort_unique(std::vector<T>& list) {
  std::ranges::sort(list);
  list.erase(std::unique(list.begin(), list.end()), list.end());
}

/// What `make` gives for each item, in order.
template <class List, class Make>
auto transformed(const List& items, const Make& make) {
  std::vector<std::decay_t<std::invoke_result_t<Make, std::ranges::range_reference_t<const List>>>> made;
  made.reserve(std::size(items));
  for (const auto& item : items) {
    made.push_back(std::invoke(make, item));
  }
  return made;
}

/// The list as exec takes it, ending in null. The pointers are into `list`.
std::vector<char*> pointers_to(const Strings& list);

/// `text` with control characters and bytes that are not UTF-8 written as escapes.
std::string printable(std::string_view text);

/// `text` as a JSON string, which is also a TOML string.
std::string quote(std::string_view text);

/// `json` with each word outside its strings, such as 1.5, true or NaN, replaced by what `replace` gives.
std::string replace_json_words(std::string_view json,
                               const std::function<std::string(const std::string&)>& replace);

/// `text` as one word for a POSIX shell.
std::string shell_word(std::string_view text);

/// Text that sorts version_9 before version_10.
std::string natural_order(std::string_view path);

/// The shortest text that reads back as `value`, spelled as Python's repr spells it.
std::string float_text(double value);

/// "1 file", "2 files".
std::string counted(size_t count, std::string_view noun);

/// `did you mean "x"?` for the candidate nearest to `word`; empty if none is near.
std::string spelling_hint(std::string_view word, const Strings& candidates);

/// The spelling hint if there is one, else a list of the candidates.
std::string choice_hint(std::string_view word, const Strings& candidates);

}  // namespace mlbuild
