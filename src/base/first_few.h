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

}  // namespace mlbuild
