#pragma once

#include "graph/target.h"

// The rule `notebook`.
namespace mlbuild {

/// Takes the target's notebook out of its inputs or srcs, into `Target::notebook` and its command. Throws a
/// declaration error.
void interpret_notebook(Target& target);

/// A notebook with only the sources and tags of the code cells of this one. `name` is for errors.
std::string code_cells_of(std::string bytes, const std::string& name);

}  // namespace mlbuild
