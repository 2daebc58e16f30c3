#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "store/layout.h"

namespace mlbuild {

struct GcPolicy {
  std::optional<uint64_t> max_size;
  std::optional<double> max_age;  ///< Seconds since the last use.
  bool preview = false;
  std::vector<Digest> needed;  ///< Blobs to keep in any case.
};

struct GcReport {
  uint64_t freed = 0;
  uint64_t kept = 0;
  uint64_t in_use = 0;   ///< The part of `kept` that running builds may need.
  uint64_t sources = 0;  ///< Code that the lineage names, which is kept besides.
  Strings removed;       ///< A description of each result, checkpoint and named cache.
};

/// Removes what was used least recently. Builds may run meanwhile: they pause, and lose nothing.
GcReport collect_garbage(const StoreLayout& layout, const GcPolicy& policy);

}  // namespace mlbuild
