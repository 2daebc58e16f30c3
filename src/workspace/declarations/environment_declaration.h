#pragma once

#include <string_view>

#include "graph/target.h"

namespace mlbuild {

class PackageSet;
class Setting;

/// Reads a target's `environment` key.
void read_environment(const Setting& setting, std::string_view package, Target& target);

/// Turns the inputs and params of an `environment` target into its parts.
void interpret_environment(Target& target);

/// Replaces each part that names another environment by that one's parts.
void expand_environment(Target& target, PackageSet& packages);

}  // namespace mlbuild
