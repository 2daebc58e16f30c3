#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/text.h"
#include "os/fs/files.h"

// In a pattern `*` stands for any part of a name, and a whole `**` for any number of folders.
// All other characters stand for themselves. Patterns and paths are normal, and relative to one root.
namespace mlbuild {

bool name_matches(std::string_view pattern, std::string_view name);

enum class GlobReach {
  None,
  Below,  ///< The pattern could match something inside the path.
  Whole,  ///< The pattern matches the path, or a folder above it.
};

GlobReach glob_reach(std::string_view pattern, std::string_view path);

/// What the pattern matches below `root`, following links. As in a shell, a wildcard does not match
/// a leading dot. It never enters mlbuild-out.
Strings expand_glob(const std::string& root, std::string_view pattern,
                    const std::function<std::vector<FolderEntry>(const std::string&)>& list = nullptr);

}  // namespace mlbuild
