#pragma once

#include <string>

#include "execution/job.h"

namespace mlbuild {

/// Throws if a module's file, or one in its folder, only points to its content in Git LFS. `origin` is its
/// path as the user knows it.
void refuse_lfs_pointers(const LocalFile& local, const std::string& origin);

}  // namespace mlbuild
