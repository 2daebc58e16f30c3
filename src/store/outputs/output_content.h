#pragma once

#include "store/file_digests.h"

namespace mlbuild {

/// What `scan_output` would find. For a large folder that is as it was, that takes only a look at each
/// status.
Content output_content(const std::string& path, FileDigests& digests);

}  // namespace mlbuild
