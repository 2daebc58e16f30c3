#pragma once

#include <string>

#include "base/error.h"
#include "workspace/settings/lockfile.h"

namespace mlbuild {

/// A `[modules.NAME]` table: another repository, whose targets are `@NAME//package:name`.
struct ModuleSource {
  std::string name;
  std::string url;  ///< As declared. A relative path starts at the workspace's top.
  std::string revision;
  Location location;
  std::string token_variable;  ///< Empty for none.
};

/// The folder with the files of the module's pinned commit, which is fetched if need be.
std::string check_out(const ModuleSource& source, const Lockfile& pins, const std::string& top,
                      const std::string& area);

}  // namespace mlbuild
