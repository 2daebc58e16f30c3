#pragma once

#include <vector>

#include "environment/declared/project_file.h"

namespace mlbuild {

/// What pyproject.toml asks for.
struct UvProject {
  std::string name;
  Strings groups;
  std::vector<Requirement> requirements;
  bool is_dynamic = false;  ///< Whether it has dependencies that the file does not list.
};

/// Adds an exact request for each locked package that the project needs, under the marker of where it does.
/// The project and the members of its uv workspace are left out. Throws if the lock is out of date.
void add_uv_lock(const ProjectFile& file, const UvProject& project, bool is_alone, Recipe& recipe);

}  // namespace mlbuild
