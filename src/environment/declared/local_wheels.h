#pragma once

#include "action/recipe.h"
#include "store/file_digests.h"

// Packages in a `--find-links` folder, which people build again without changing their version.
namespace mlbuild {

/// pip's pins, each with the digest of the files that those folders have for it now, if they have any.
Strings with_local_digests(const Strings& pins, const Recipe& recipe, FileDigests& digests);

/// Whether they have an archive of sources. pip would remember the wheel that it made of an earlier one.
bool has_local_sources(const Recipe& recipe);

}  // namespace mlbuild
