#pragma once

#include <algorithm>
#include <string>

#include "base/text.h"

namespace mlbuild {

/// "a, b, c, d, e and 3 more".
inline std::string first_few(Strings items, size_t most = 5) {
  const size_t others = items.size() - std::min(items.size(), most);
  items.resize(items.size() - others);
  return join(items, ", ") + (others > 0 ? " and " + std::to_string(others) + " more" : "");
}

/// No more than `most` items, of which the last is "and 3 more" if some had to go.
inline Strings shortened(Strings items, size_t most, const std::string& lead = "and ") {
  if (items.size() > most) {
    items[most - 1] = lead + std::to_string(items.size() - most + 1) + " more";
    items.resize(most);
  }
  return items;
}

}  // namespace mlbuild
