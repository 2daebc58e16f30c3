#pragma once

#include "store/layout.h"

namespace mlbuild {

/// What a tag keeps from gc. It is noted in the store, which several checkouts may share.
struct TaggedRuns {
  Strings runs;               ///< The ids of those whose results and leftovers stay.
  std::vector<Digest> blobs;  ///< Their files, which stay even if the result is replaced or was never cached.

  static auto fields(auto& self) { return std::tie(self.runs, self.blobs); }
};

/// `name` tells one checkout's tag on one run from all others.
void keep_tagged(const StoreLayout& layout, const std::string& name, const std::vector<RunRecord>& records);
void release_tagged(const StoreLayout& layout, const std::string& name);

/// What all tags keep, sorted. Throws if a note is damaged.
TaggedRuns read_tagged(const StoreLayout& layout);

}  // namespace mlbuild
