#include "metrics/re2/module.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>

int mlbuild_re2_groups(const std::string& pattern, std::string& problem) {
  const RE2 compiled(pattern, RE2::Quiet);
  problem = compiled.error();
  return compiled.NumberOfCapturingGroups();
}

void mlbuild_re2_matches(const std::string& pattern, std::string_view text,
                         const std::function<void(std::string_view)>& visit) {
  const RE2 compiled(pattern, RE2::Quiet);
  const re2::StringPiece whole(text.data(), text.size());
  std::array<re2::StringPiece, 2> match;
  size_t from = 0;
  while (from < text.size() && compiled.Match(whole, from, text.size(), RE2::UNANCHORED, match.data(), 2)) {
    visit({match[1].data(), match[1].size()});
    from = std::max<size_t>(from + 1, match[0].data() + match[0].size() - text.data());
  }
}
