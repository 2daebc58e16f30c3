#pragma once

#include <string>

#include "import/draft.h"
#include "import/project.h"

// Each function throws a declaration error for a file that its own tool would refuse or that cannot be
// expressed at all. None of them writes anything.
namespace mlbuild::import {

/// Tells the format of the project's file `name` by its keys, and converts it.
Draft import_file(const Project& project, const std::string& name);

Draft import_dvc(const Yaml& file, const Project& project);
Draft import_ai_platform(const Yaml& file, const Project& project);

/// `name` is for a job or environment that has none of its own.
Draft import_azure_job(const Yaml& file, const Project& project, const std::string& name);
Draft import_azure_environment(const Yaml& file, const Project& project, const std::string& name);

}  // namespace mlbuild::import
