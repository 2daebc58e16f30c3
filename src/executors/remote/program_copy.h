#pragma once

#include <string>

#include "base/digest.h"

// This program as an installation for another machine: with all its libraries but glibc's, and with the
// trainer if that is one that finds PyTorch where it runs.
namespace mlbuild {

/// Of its files' names and bytes.
const Digest& program_digest();

/// A ustar archive of plain files and folders, with bin/mlbuild.
std::string program_archive(const std::string& scratch_area);

}  // namespace mlbuild
