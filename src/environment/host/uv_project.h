#pragma once

#include <string>

#include "action/action.h"

namespace mlbuild {

/// The folder from which `uv run` in this command would search for its project: the working folder, or the
/// one that the command names by `cd`, `--directory` or `--project`. Both are absolute.
std::string uv_search_start(std::string command, std::string working_folder);

/// The folder of the project whose environment uv uses from `start`; `top` if there is none below that.
std::string find_uv_project(const std::string& start, const std::string& top);

}  // namespace mlbuild
