#pragma once

#include <cstdint>
#include <optional>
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

/// Makes gc keep these blobs for as long as the file `owner` exists. Hold the contents lock, shared, from
/// before the blobs are stored.
void keep_for_build(const StoreLayout& layout, const std::string& owner, std::vector<Digest> blobs);

/// Call it once `owner` is gone, to spare gc the work.
void release_for_build(const StoreLayout& layout, const std::string& owner);

/// Removes what was used least recently. Builds may run meanwhile: they pause, and lose nothing.
/// If it cannot read a file that says which blobs are needed, it throws before it removes anything.
GcReport collect_garbage(const StoreLayout& layout, const GcPolicy& policy);

/// Applies a standing cap at the end of a build, whose Store must still be open: that spares all that the
/// build made or used. `needed` gives further blobs to keep. Returns what to tell the user, any error
/// included.
Strings apply_size_cap(const StoreLayout& layout, uint64_t max_size,
                       const std::function<std::vector<Digest>()>& needed = {});

}  // namespace mlbuild
