#include "cache/time_queries.h"

#include <cctype>
#include <cstring>

#include "base/path.h"
#include "base/text.h"

namespace mlbuild {
namespace {

/// Whether `test` holds for the rest of the line after some `word` that does not continue another word.
template <class Test>
bool has_word(std::string_view code, std::string_view word, const Test& test) {
  constexpr size_t kLongestRest = 200;
  for (size_t at = code.find(word); at != std::string_view::npos; at = code.find(word, at + 1)) {
    const std::string_view rest = code.substr(at + word.size(), kLongestRest);
    if ((at == 0 || std::isalnum(static_cast<unsigned char>(code[at - 1])) == 0) &&
        test(rest.substr(0, rest.find('\n')))) {
      return true;
    }
  }
  return false;
}

/// `GzipFile(mtime=0)` and `tar --mtime=` set a time.
bool is_not_assigned(std::string_view rest) {
  return !trim(rest).starts_with('=') || trim(rest).starts_with("==");
}

/// The words after `ls` may be those of a shell or of a list, as in ["ls", "-lt"].
bool sorts_by_time(std::string_view rest) {
  std::string words(rest.substr(0, rest.find_first_of("|;&")));
  std::ranges::replace_if(words, [](char letter) { return contains("\"',\t", {&letter, 1}); }, ' ');
  return words.starts_with(' ') && std::ranges::any_of(split(words, ' '), [](std::string_view word) {
           return word.starts_with("--") ? word == "--sort=time"
                                         : word.starts_with('-') && contains(word, "t");
         });
}

bool prints_time(std::string_view rest) {
  return contains(rest, "%Y") || contains(rest, "%y") || contains(rest, "%.Y");
}

}  // namespace

TimeQuery time_query_in(std::string_view code) {
  static const Strings by_ctime{"getctime", "st_ctime", "ST_CTIME", "$ctime", "ctimeMs", "%C@"};
  static const Strings by_mtime{"getmtime", "ST_MTIME", "last_write_time", "astModified", "ModTime(",
                                " -nt ",    " -ot ",    "-newer",          "%T@",         "%T+"};
  const auto is_there = [&](const std::string& text) {
    return memmem(code.data(), code.size(), text.data(), text.size()) != nullptr;
  };
  if (std::ranges::any_of(by_ctime, is_there)) {
    return TimeQuery::Ctime;
  }
  const bool asks = std::ranges::any_of(by_mtime, is_there) || has_word(code, "mtime", is_not_assigned) ||
                    has_word(code, "ls", sorts_by_time) || has_word(code, "stat ", prints_time);
  return asks ? TimeQuery::Mtime : TimeQuery::None;
}

bool is_named_as_code(std::string_view path) {
  static const Strings endings{".py", ".ipynb", ".sh",  ".bash", ".zsh",   ".r",  ".jl",
                               ".pl", ".rb",    ".lua", ".js",   ".ts",    ".mk", ".c",
                               ".cc", ".cpp",   ".h",   ".java", ".scala", ".go"};
  const std::string_view name = file_name(path);
  const size_t dot = name.rfind('.');
  return dot != std::string_view::npos && contains(endings, lowercase(name.substr(dot)));
}

}  // namespace mlbuild
