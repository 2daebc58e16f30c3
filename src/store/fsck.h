#pragma once

#include "base/text.h"
#include "store/layout.h"

namespace mlbuild {

struct FsckReport {
  size_t blobs = 0;
  size_t results = 0;
  Strings problems;
  Strings read_errors;  ///< Of files that may be sound, so repair leaves them and what needs them.
};

/// Reads every blob and result, trusting no remembered digest. With `repair` it removes what is damaged,
/// and the results that need it, so that their steps run again.
FsckReport check_store(const StoreLayout& layout, bool repair);

}  // namespace mlbuild
