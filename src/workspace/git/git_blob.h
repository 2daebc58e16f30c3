#pragma once

#include <string>

namespace mlbuild {

/// The id that git gives to a file's bytes, in hexadecimal.
std::string git_blob_id(const std::string& path);

}  // namespace mlbuild
