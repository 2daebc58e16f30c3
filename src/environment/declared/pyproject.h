#pragma once

#include <vector>

#include "environment/declared/project_file.h"

namespace mlbuild {

/// What `uv sync` would install for a project, without the project itself.
struct PythonProject {
  Recipe recipe;
  Strings requirement_files;  ///< Beside it, where its dependencies are dynamic.
};

/// Takes the versions from the uv.lock beside it, if there is one. `is_alone` says that no other file adds
/// packages, so that the lock is complete.
PythonProject read_pyproject(const ProjectFile& file, bool is_alone);

/// The project's dependencies and those of `groups`. Where the project names itself, those of the extras are
/// put in.
std::vector<Requirement> project_requirements(const toml::table& document, const Strings& groups);

}  // namespace mlbuild
