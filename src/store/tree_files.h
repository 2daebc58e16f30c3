#pragma once

#include <functional>
#include <string>

#include "action/content.h"

namespace mlbuild {

/// Calls `visit` for each file of the tree, from several threads if there are many.
void for_each_file(const Tree& tree, const std::function<void(const TreeEntry&)>& visit);

/// Makes a file at a path, and says whether it could.
using FileMaker = std::function<bool(const TreeEntry& entry, const std::string& path)>;

/// Makes the tree's folders and links at `to`, and has its files made in that way. Says whether all were.
bool write_folder(const Tree& tree, const std::string& to, const FileMaker& make_file);

}  // namespace mlbuild
