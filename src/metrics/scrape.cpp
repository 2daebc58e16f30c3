#include "metrics/scrape.h"

#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <map>

#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "metrics/re2/module.h"
#include "os/libraries/shared_library.h"
#include "os/machine.h"

namespace mlbuild {
namespace {

const SharedLibrary& library() {
  static const SharedLibrary loaded(
      join_path(installation_folder(), "lib/mlbuild/libmlbuild-re2.so").c_str());
  return loaded;
}

constexpr size_t kLongestNumber = 64;
constexpr std::string_view kNumber = R"([-+]?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf))";

/// Plain integers are left out, as a wide pattern would take any count in a later line for its value.
constexpr std::string_view kNonInteger =
    R"((?i:[-+]?(?:\b(?:nan|inf(?:inity)?)|\b\d+\.\d+(?:e[-+]?\d+)?|\b\d+e[-+]?\d+)|-\d+)\b)";

/// What a script prints where a pattern expects a plain decimal: nan, None, 1e-05, tensor(0.5) or [0.5].
constexpr std::string_view kOddValue =
    R"((?i)([-+]?\b(?:nan|inf(?:inity)?|none|null|n/a)\b|[-+]?\b\d[\d.]*e[-+]?\d+|-\d+\.\d+|)"
    R"((?:[a-z][\w.]*\(\[*|\[+)[-+]?(?:\d+\.|nan\b|inf\b)[^()\[\]\r\n]*[\])]+))";

void for_each_match(const std::string& pattern, std::string_view text,
                    const std::function<void(std::string_view)>& visit) {
  MLBUILD_IMPORT(library(), mlbuild_re2_matches)("(?m)" + pattern, text, visit);
}

/// The pattern, with `alternative` as another thing that its group may match.
std::string with_alternative(const std::string& pattern, std::string_view alternative) {
  // The group opens at the bracket that RE2 no longer counts once it is made non-capturing.
  for (size_t at = pattern.find('('); at != std::string::npos; at = pattern.find('(', at + 1)) {
    const bool is_named = pattern.compare(at, 3, "(?P") == 0 || pattern.compare(at, 3, "(?<") == 0;
    const std::string before = pattern.substr(0, at);
    const std::string after = pattern.substr(is_named ? pattern.find('>', at) + 1 : at + 1);
    std::string problem;
    if (MLBUILD_IMPORT(library(), mlbuild_re2_groups)(fmt::format("{}(?:{}", before, after), problem) == 0) {
      return fmt::format("{}({}|{}", before, alternative, after);
    }
  }
  return pattern;
}

/// The number in `log` of which `part` is all or some.
std::optional<double> number_around(std::string_view log, std::string_view part) {
  // A pattern such as [0-9.]+ also takes the full stop that ends a sentence.
  part = trim(part);
  part.remove_suffix(part.ends_with('.') ? 1 : 0);
  if (part.empty()) {
    return std::nullopt;
  }
  const auto first = static_cast<size_t>(part.data() - log.data());
  size_t start = first;
  while (start > 0 && first - start < kLongestNumber &&
         contains("0123456789.eE+-", log.substr(start - 1, 1))) {
    --start;
  }
  for (; start <= first; ++start) {
    // The hyphen of "epoch-3" is no sign, nor is the dot of "no.3" a point.
    const char before = start > 0 ? log[start - 1] : ' ';
    const bool joins_words = contains("-.", log.substr(start, 1)) &&
                             (std::isalnum(static_cast<unsigned char>(before)) != 0 || before == log[start]);
    double value = 0;
    const auto [end, error] = std::from_chars(log.data() + start, log.data() + log.size(), value);
    if ((start == first || !joins_words) && error == std::errc() && end >= part.data() + part.size()) {
      return value;
    }
  }
  return parse_number(part);
}

/// The digits around `part`, if they are one number with a comma, as 1,234.5 and 0,93 are and 0.5,0.9 is not.
std::string_view number_with_comma(std::string_view log, std::string_view part) {
  constexpr std::string_view kLetters = "0123456789.,";
  const size_t digit = part.find_first_of("0123456789");
  if (digit == std::string_view::npos) {
    return {};
  }
  const size_t first = static_cast<size_t>(part.data() - log.data()) + digit;
  const size_t at = std::min(first, kLongestNumber);
  const std::string_view near = log.substr(first - at, at + kLongestNumber);
  const size_t start = near.find_last_not_of(kLetters, at) + 1;
  std::string_view word = near.substr(start, near.find_first_not_of(kLetters, at) - start);
  word = word.substr(0, word.find_last_not_of(".,") + 1);
  const std::vector<std::string_view> groups = split(word, ',');
  if (groups.size() < 2) {
    return {};
  }
  // A point before the comma must mark thousands, and so must the comma before a point.
  const bool starts_whole =
      !contains(groups[0], ".") || (groups[0].size() - groups[0].rfind('.') == 4 && word[0] != '0');
  const bool goes_on = !contains(groups[1], ".") || groups[1].find('.') == 3;
  return starts_whole && goes_on ? word : std::string_view();
}

/// Calls `visit` with the group of each match that only odd values, in the group or beside it, stand in the
/// way of.
void for_each_odd_match(const std::string& pattern, std::string_view log,
                        const std::function<void(std::string_view)>& visit) {
  std::string plain(log);
  std::map<size_t, std::string_view> odd_by_end;
  for_each_match(std::string(kOddValue), log, [&](std::string_view odd) {
    const auto at = static_cast<size_t>(odd.data() - log.data());
    plain.replace(at, odd.size(), odd.size(), '0')[at + 1] = '.';
    odd_by_end[at + odd.size()] = odd;
  });
  for_each_match(pattern, odd_by_end.empty() ? std::string_view() : plain, [&](std::string_view group) {
    if (!group.empty()) {
      const std::string_view text =
          log.substr(static_cast<size_t>(group.data() - plain.data()), group.size());
      const auto odd = odd_by_end.upper_bound(static_cast<size_t>(text.data() - log.data()));
      visit(odd != odd_by_end.end() && odd->second.data() <= text.data() ? odd->second : text);
    }
  });
}

/// Whether text that is not a number still starts with a value, as "0.5," and "tensor(nan)" do.
bool starts_with_value(std::string_view text) {
  const std::string word = lowercase(trim(text).substr(0, trim(text).find(' ')));
  bool found = false;
  for_each_match(R"((\d|\bnan\b|\binf\b|^none$|^null$|^n/a$))", word,
                 [&](std::string_view) { found = true; });
  return found;
}

}  // namespace

std::string scrape_pattern_problem(const std::string& pattern) {
  std::string problem;
  const int groups = MLBUILD_IMPORT(library(), mlbuild_re2_groups)(pattern, problem);
  if (groups < 0) {
    return "is not an RE2 pattern: " + problem;
  }
  return groups == 1 ? "" : "must have exactly one group, around the number";
}

std::string scrape(std::string_view log, const std::string& pattern,
                   const std::function<void(double)>& visit) {
  bool has_value = false;
  std::vector<std::string_view> unread;  // What it matched after the last number.
  size_t searched = 0;
  const auto take = [&](std::string_view text) {
    // A pattern with a comma says itself where its number ends.
    const std::string_view with_comma = contains(pattern, ",") ? "" : number_with_comma(log, text);
    text = with_comma.empty() ? text : with_comma;
    if (const std::optional<double> number = with_comma.empty() ? number_around(log, text) : std::nullopt) {
      visit(*number);
      has_value = true;
      unread.clear();
      searched =
          std::min(log.find_first_of("\r\n", static_cast<size_t>(text.data() - log.data())), log.size());
    } else if (!text.empty() && (unread.empty() || unread.back().data() < text.data())) {
      unread.push_back(text);
    }
  };
  for_each_match(pattern, log, take);
  const std::string wider = with_alternative(pattern, kNonInteger);
  for_each_match(wider, log.substr(searched), take);
  for_each_odd_match(wider, log.substr(searched), take);

  constexpr size_t kMostShown = 40;
  constexpr size_t kMostLookedAt = 100;
  for (size_t back = 1; back <= std::min(unread.size(), kMostLookedAt); ++back) {
    const std::string_view text = unread[unread.size() - back];
    if (!has_value || starts_with_value(text)) {
      return fmt::format("ends with the match {}, which is not a number", quote(text.substr(0, kMostShown)));
    }
  }
  return has_value ? "" : "matches nothing in the log";
}

std::string suggest_scrape(std::string_view log) {
  std::string name;
  for_each_match(fmt::format(R"((?i)(\w*loss)[ :=]+{}\b)", kNumber), log,
                 [&](std::string_view word) { name = name == "loss" ? name : lowercase(word); });
  return name.empty() ? "" : fmt::format(R"(scrape = {{ {0} = '(?i)\b{0}[ :=]+({1})\b' }})", name, kNumber);
}

}  // namespace mlbuild
