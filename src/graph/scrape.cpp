#include "graph/scrape.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "base/units.h"

namespace mlbuild {

std::string scrape_pattern_problem(const std::string& pattern) {
  const RE2 compiled(pattern, RE2::Quiet);
  if (!compiled.ok()) {
    return "is not an RE2 pattern: " + compiled.error();
  }
  return compiled.NumberOfCapturingGroups() == 1 ? "" : "must have exactly one group, around the number";
}

std::optional<double> scrape_last(std::string_view log, const std::string& pattern) {
  const RE2 compiled("(?m)" + pattern, RE2::Quiet);
  const re2::StringPiece text(log.data(), log.size());
  std::array<re2::StringPiece, 2> match;
  std::optional<double> last;
  size_t from = 0;
  while (from < text.size() && compiled.Match(text, from, text.size(), RE2::UNANCHORED, match.data(), 2)) {
    std::string_view digits(match[1].data(), match[1].size());
    // A pattern such as [0-9.]+ also takes the full stop that ends a sentence.
    if (digits.ends_with('.')) {
      digits.remove_suffix(1);
    }
    if (const std::optional<double> number = parse_number(digits)) {
      last = number;
    }
    from = std::max<size_t>(from + 1, match[0].data() + match[0].size() - text.data());
  }
  return last;
}

}  // namespace mlbuild
