#pragma once

#include <string>

namespace mlbuild {

/// The SHA-256 of a file of any size, in lowercase hexadecimal.
std::string sha256_of_file(const std::string& path);

}  // namespace mlbuild
