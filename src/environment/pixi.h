#pragma once

#include "environment/project_file.h"

namespace mlbuild {

/// The default environment of a pixi.toml, or of a pyproject.toml with `[tool.pixi]`, for this machine.
/// It takes the versions from the pixi.lock beside it, if there is one, and throws if that is out of date.
Recipe read_pixi(const ProjectFile& file);

}  // namespace mlbuild
