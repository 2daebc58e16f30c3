#pragma once

#include <string>

namespace mlbuild {

/// Unpacks the file `from` to `to`, which must not exist: a folder for a tar, zip or 7z archive, and a
/// file for a single compressed one. Nothing is written outside `to`. Returns false if `from` is neither.
/// `name` is for error messages.
bool unpack(const std::string& from, const std::string& to, const std::string& name);

}  // namespace mlbuild
