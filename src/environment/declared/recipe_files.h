#pragma once

#include <functional>
#include <string>
#include <vector>

#include "action/recipe.h"

namespace mlbuild {

/// From a path below the root to one on the disk.
using PathFinder = std::function<std::string(const std::string&)>;

/// The name that the recipe of these parts has.
std::string recipe_name(const std::vector<EnvironmentPart>& parts);

/// Reads the parts' files. A later part's request for a package replaces an earlier part's.
/// Throws a declaration error that names the file and line.
Recipe read_recipe(const std::vector<EnvironmentPart>& parts, const PathFinder& on_disk,
                   const std::string& top);

}  // namespace mlbuild
