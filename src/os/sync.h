#pragma once

#include <string>

namespace mlbuild {

/// Returns when the bytes of a file, or of all the files in a folder, are on the disk. Follows no link.
void sync_files(const std::string& path);

}  // namespace mlbuild
