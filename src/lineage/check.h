#pragma once

#include <string>

namespace mlbuild {

/// What is wrong with the lineage database; empty if it is sound or absent. Reads all of it.
std::string check_lineage(const std::string& database);

}  // namespace mlbuild
