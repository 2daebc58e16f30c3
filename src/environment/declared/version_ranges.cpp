#include "environment/declared/version_ranges.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <vector>

#include "base/text.h"

namespace mlbuild {
namespace {

using Release = std::vector<uint64_t>;

/// Empty unless it is only numbers and dots.
Release release_of(std::string_view text) {
  Release release;
  for (const std::string_view piece : split(trim(text), '.')) {
    if (std::from_chars(piece.begin(), piece.end(), release.emplace_back()).ptr != piece.end()) {
      return {};
    }
  }
  return release;
}

bool starts_with(Release version, const Release& start) {
  version.resize(start.size());
  return version == start;
}

bool breaks_clause(Release version, std::string_view clause) {
  const std::string_view sign = clause.substr(0, clause.find_first_not_of("<>=!~"));
  const bool has_star = clause.ends_with('*');
  clause.remove_suffix(has_star ? 1 : 0);
  const Release named = release_of(clause.substr(sign.size()));
  if (version.empty() || named.empty()) {
    return false;
  }
  Release bound = named;
  bound.resize(std::max(bound.size(), version.size()));
  version.resize(bound.size());
  const bool is_equal = has_star ? starts_with(version, named) : version == bound;
  if (sign == "==" || sign == "!=") {
    return is_equal == (sign == "!=");
  }
  if (sign.empty() || sign == "=") {
    return !starts_with(version, named);
  }
  if (sign == "~=") {
    return version < bound || !starts_with(version, Release(named.begin(), named.end() - 1));
  }
  return (sign == ">=" && version < bound) || (sign == ">" && version <= bound) ||
         (sign == "<=" && version > bound) || (sign == "<" && version >= bound);
}

}  // namespace

bool is_outside_range(std::string_view version, std::string_view range) {
  const Release release = release_of(version.substr(0, version.find('+')));
  const std::vector<std::string_view> choices = split(range, '|');
  return !choices.empty() && std::ranges::all_of(choices, [&](std::string_view choice) {
    return std::ranges::any_of(split(choice, ','),
                               [&](std::string_view clause) { return breaks_clause(release, trim(clause)); });
  });
}

}  // namespace mlbuild
