#pragma once

#include "environment/declared/project_file.h"

namespace mlbuild {

/// The default environment of a pixi.toml, or of a pyproject.toml with `[tool.pixi]`, for this machine.
/// The versions come from the pixi.lock beside the file, if there is one. Throws if that is out of date.
Recipe read_pixi(const ProjectFile& file);

}  // namespace mlbuild
